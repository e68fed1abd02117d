// llama.cpp's side of check-families.py. It answers a chat as crates/model/examples/greedy.rs does.

#include <algorithm>
#include <iostream>
#include <vector>

#include "chat.h"
#include "common.h"
#include "llama.h"

constexpr int STEPS = 16;

int main(int argc, char ** argv) {
    llama_log_set([](ggml_log_level level, const char * text, void *) {
        if (level == GGML_LOG_LEVEL_ERROR) {
            std::cerr << text;
        }
    }, nullptr);
    llama_backend_init();
    llama_model * model = argc == 2 ? llama_model_load_from_file(argv[1], llama_model_default_params()) : nullptr;
    llama_context_params settings = llama_context_default_params();
    settings.n_ctx = 1024;
    settings.n_threads = settings.n_threads_batch = 1;
    settings.type_k = settings.type_v = GGML_TYPE_F32;
    settings.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
    llama_context * context = model ? llama_init_from_model(model, settings) : nullptr;
    if (!context) {
        return 1;
    }
    const llama_vocab * vocab = llama_model_get_vocab(model);
    const common_chat_templates_ptr templates = common_chat_templates_init(model, "");
    for (std::string line; std::getline(std::cin, line);) {
        const common_json job = common_json::parse(line);
        common_chat_templates_inputs chat;
        chat.messages = common_chat_msgs_parse_oaicompat(job.at("messages"));
        chat.tools = common_chat_tools_parse_oaicompat(job.at("tools"));
        const std::string prompt = common_chat_templates_apply(templates.get(), chat).prompt.str();
        std::vector<llama_token> tokens = common_tokenize(vocab, prompt, true, true);

        std::cout << "{\"prompt\": [";
        for (size_t index = 0; index < tokens.size(); index++) {
            std::cout << (index ? ", " : "") << tokens[index];
        }
        std::cout << "], \"greedy\": [";
        llama_memory_clear(llama_get_memory(context), true);
        for (int step = 0; step < STEPS; step++) {
            if (llama_decode(context, llama_batch_get_one(tokens.data(), tokens.size())) != 0) {
                return 1;
            }
            const float * logits = llama_get_logits_ith(context, -1);
            tokens = {llama_token(std::max_element(logits, logits + llama_vocab_n_tokens(vocab)) - logits)};
            std::cout << (step ? ", [" : "[") << tokens[0] << ", " << logits[tokens[0]] << "]";
        }
        std::cout << "]}" << std::endl;
    }
}
