idem_layer(tokenizer SOURCES stream_decoder.cpp USES idem_base LINKS idem_formats)
