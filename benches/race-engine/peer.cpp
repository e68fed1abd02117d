// llama.cpp's side of the race. It runs one job for each line of standard input, and answers with a line.
//
//   peer MODEL.gguf THREADS SCHEMA
//   free STEPS TOKEN...           ->  seconds of prefill, seconds of decoding
//   constrained LIMIT TOKEN...    ->  output tokens, seconds from the prompt's last token to the end

#include <algorithm>
#include <chrono>
#include <iostream>
#include <iterator>
#include <sstream>
#include <vector>

#include "json-schema-to-grammar.h"
#include "llama.h"
#include "sampling.h"

static double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

static void read_tokens(llama_context * context, llama_token * tokens, int count) {
    if (llama_decode(context, llama_batch_get_one(tokens, count)) != 0) {
        throw std::runtime_error("llama_decode failed");
    }
    llama_synchronize(context);
}

static void run_free(llama_context * context, std::vector<llama_token> & prompt, int steps) {
    const int width = llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
    const double start = now();
    read_tokens(context, prompt.data(), prompt.size());
    const double prefilled = now();
    for (int step = 0; step < steps; step++) {
        const float * logits = llama_get_logits_ith(context, -1);
        llama_token token = std::max_element(logits, logits + width) - logits;
        read_tokens(context, &token, 1);
    }
    std::cout << prefilled - start << ' ' << now() - prefilled << std::endl;
}

// This is the sampler of llama.cpp's own programs, which tries the likeliest token before it builds a mask.
static void run_constrained(llama_context * context, std::vector<llama_token> & prompt, int limit, const char * schema) {
    const llama_model * model = llama_get_model(context);
    read_tokens(context, prompt.data(), prompt.size() - 1);
    const double start = now();
    common_params_sampling settings;
    settings.temp = 0;
    settings.samplers = {COMMON_SAMPLER_TYPE_TEMPERATURE};
    settings.grammar = {COMMON_GRAMMAR_TYPE_USER, json_schema_to_grammar(common_json::parse(schema))};
    common_sampler_ptr sampler(common_sampler_init(model, settings));
    int count = 0;
    for (llama_token token = prompt.back(); count < limit; count++) {
        read_tokens(context, &token, 1);
        token = common_sampler_sample(sampler.get(), context, -1);
        if (llama_vocab_is_eog(llama_model_get_vocab(model), token)) {
            break;
        }
        common_sampler_accept(sampler.get(), token, true);
    }
    std::cout << count << ' ' << now() - start << std::endl;
}

int main(int argc, char ** argv) {
    if (argc != 4) {
        return 2;
    }
    llama_log_set([](ggml_log_level level, const char * text, void *) {
        if (level == GGML_LOG_LEVEL_ERROR) {
            std::cerr << text;
        }
    }, nullptr);
    llama_backend_init();
    llama_model * model = llama_model_load_from_file(argv[1], llama_model_default_params());
    llama_context_params settings = llama_context_default_params();
    settings.n_ctx = 1024;
    settings.n_threads = settings.n_threads_batch = std::stoi(argv[2]);
    llama_context * context = model ? llama_init_from_model(model, settings) : nullptr;
    if (!context) {
        return 1;
    }
    for (std::string line; std::getline(std::cin, line);) {
        std::istringstream words(line);
        std::string job;
        int count;
        words >> job >> count;
        std::vector<llama_token> prompt{std::istream_iterator<llama_token>(words), {}};
        llama_memory_clear(llama_get_memory(context), true);
        job == "free" ? run_free(context, prompt, count) : run_constrained(context, prompt, count, argv[3]);
    }
}
