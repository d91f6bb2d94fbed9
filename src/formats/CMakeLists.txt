idem_layer(formats SOURCES random_tensor.cpp tensor.cpp USES idem_base)
