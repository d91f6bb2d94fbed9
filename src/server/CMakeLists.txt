find_package(Boost 1.74 CONFIG REQUIRED)

idem_layer(server
  SOURCES access.cpp address.cpp api.cpp build_info.cpp clock.cpp completion.cpp config.cpp
          http_server.cpp json.cpp loaded_model.cpp model_pool.cpp ollama.cpp ollama_inference.cpp
          ollama_models.cpp options.cpp prompt.cpp service.cpp
  USES idem_chat idem_engine idem_store idem_tokenizer nlohmann_json::nlohmann_json
  LINKS Boost::headers)
set_property(SOURCE build_info.cpp PROPERTY COMPILE_DEFINITIONS IDEM_VERSION="${PROJECT_VERSION}")
set_property(SOURCE http_server.cpp PROPERTY COMPILE_DEFINITIONS BOOST_BEAST_USE_STD_STRING_VIEW)

idem_test(server SOURCES server_test.cpp LINKS idem_server)
