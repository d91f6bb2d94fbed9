// peer_logits MODEL: llama.cpp's logits at its default settings. See sequences.h. The tests
// compile this against their copy of llama.cpp.
#include <llama.h>

#include <thread>

#include "sequences.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  llama_backend_init();
  llama_model* model = llama_model_load_from_file(argv[1], llama_model_default_params());
  if (model == nullptr) return 1;
  const std::size_t vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));

  for (auto tokens = read_sequence(); !tokens.empty(); tokens = read_sequence()) {
    llama_context_params params = llama_context_default_params();
    params.n_ctx = params.n_batch = tokens.size();
    params.n_threads_batch = static_cast<int>(std::thread::hardware_concurrency());
    llama_context* context = llama_init_from_model(model, params);
    if (context == nullptr) return 1;

    llama_batch_ext* batch = llama_batch_ext_init(context);
    for (llama_pos position = 0; position < std::ssize(tokens); ++position) {
      const int row = llama_batch_ext_add_token(batch, 0, tokens[position]);
      llama_batch_ext_set_pos(batch, row, &position);
      llama_batch_ext_set_output_logits(batch, row, true);
    }
    if (llama_process(context, LLAMA_PROCESS_TYPE_DECODE, batch) != 0) return 1;
    write_logits(llama_get_logits(context), tokens.size() * vocabulary);
    llama_batch_ext_free(batch);
    llama_free(context);
  }
}
