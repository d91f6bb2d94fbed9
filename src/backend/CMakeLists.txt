idem_layer(backend SOURCES backend.cpp USES idem_formats)
