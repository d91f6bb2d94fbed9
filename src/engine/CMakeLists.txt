idem_layer(engine
  SOURCES channel.cpp engine.cpp generation.cpp job.cpp page_cache.cpp penalties.cpp
          probability.cpp sampler.cpp scheduler.cpp stop_scanner.cpp worker.cpp
  USES idem_models idem_tokenizer)
