// llama.cpp's side of the race. It runs one job for each line of standard input, and answers with a line of two numbers.
//
//   peer MODEL.gguf THREADS
//   JOB FLASH COUNT LENGTH TOKEN... [DRAFTS SCHEMA]
//
//   free         reads the prompt afresh, and takes COUNT steps   ->  seconds of prefill, seconds of decoding
//   again        the same, but keeps what it has of the prompt
//   constrained  writes up to COUNT tokens under the schema       ->  tokens, seconds from the prompt's last token to the end
//   perplexity                                                    ->  tokens that were scored, minus their log-probability
//
// FLASH is 1 for flash attention. DRAFTS is three words: a type of n-gram drafts or `none`, the tokens to match, and those to draft.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <map>
#include <sstream>
#include <vector>

#include "json-schema-to-grammar.h"
#include "llama.h"
#include "sampling.h"
#include "speculative.h"

// A context, with the tokens that it holds.
struct Session {
    llama_context * context = nullptr;
    llama_tokens tokens;

    // It gives logits for the last `scored` of `more`.
    void read(const llama_tokens & more, size_t scored) {
        const size_t most = llama_n_batch(context);
        for (size_t first = 0; first < more.size(); first += most) {
            llama_batch batch = llama_batch_init(most, 0, 1);
            for (size_t at = first; at < std::min(first + most, more.size()); at++, batch.n_tokens++) {
                const size_t row = at - first;
                batch.token[row] = more[at];
                batch.pos[row] = tokens.size() + at;
                batch.n_seq_id[row] = 1;
                batch.seq_id[row][0] = 0;
                batch.logits[row] = at + scored >= more.size();
            }
            if (llama_decode(context, batch) != 0) {
                throw std::runtime_error("llama_decode failed");
            }
            llama_batch_free(batch);
        }
        llama_synchronize(context);
        tokens.insert(tokens.end(), more.begin(), more.end());
    }

    // A recurrent model can only start again.
    void keep(size_t count) {
        if (count == 0 || !llama_memory_seq_rm(llama_get_memory(context), 0, count, -1)) {
            llama_memory_clear(llama_get_memory(context), true);
            count = 0;
        }
        tokens.resize(count);
    }

    // Reads all of `prompt` but its last token.
    void read_up_to_the_last(const llama_tokens & prompt) {
        keep(std::mismatch(tokens.begin(), tokens.end(), prompt.begin(), prompt.end() - 1).first - tokens.begin());
        read({prompt.begin() + tokens.size(), prompt.end() - 1}, 1);
    }

    const llama_vocab * vocab() const { return llama_model_get_vocab(llama_get_model(context)); }
};

static double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

static void run_free(Session & session, const llama_tokens & prompt, int steps, bool is_afresh) {
    is_afresh ? session.keep(0) : session.read_up_to_the_last(prompt);
    const double start = now();
    session.read({prompt.begin() + session.tokens.size(), prompt.end()}, 1);
    const double prefilled = now();
    for (int step = 0; step < steps; step++) {
        const float * logits = llama_get_logits_ith(session.context, -1);
        session.read({llama_token(std::max_element(logits, logits + llama_vocab_n_tokens(session.vocab())) - logits)}, 1);
    }
    std::cout << prefilled - start << ' ' << now() - prefilled << std::endl;
}

static common_speculative_ptr read_drafts(std::istream & words) {
    std::string type;
    uint16_t matched, drafted;
    words >> type >> matched >> drafted;
    const common_params_speculative_ngram_map sizes{matched, drafted, 1};
    common_params_speculative settings;
    settings.types = {common_speculative_type_from_name(type)};
    settings.ngram_simple = settings.ngram_map_k = settings.ngram_map_k4v = sizes;
    settings.ngram_mod = {matched, drafted, 1};
    return common_speculative_ptr(type == "none" ? nullptr : common_speculative_init(settings, 1));
}

// This is the sampler of llama.cpp's own programs, which tries the likeliest token before it builds a mask.
static void run_constrained(Session & session, const llama_tokens & prompt, size_t limit, std::istream & words) {
    const common_speculative_ptr drafts = read_drafts(words);
    session.read_up_to_the_last(prompt);
    const double start = now();
    std::string schema;
    std::getline(words, schema);
    common_params_sampling settings;
    settings.temp = 0;
    settings.samplers = {COMMON_SAMPLER_TYPE_TEMPERATURE};
    settings.grammar = {COMMON_GRAMMAR_TYPE_USER, json_schema_to_grammar(common_json::parse(schema))};
    common_sampler_ptr sampler(common_sampler_init(llama_get_model(session.context), settings));
    if (drafts) {
        common_speculative_begin(drafts.get(), 0, session.tokens);
    }
    size_t count = 0;
    for (llama_token last = prompt.back(); count < limit;) {
        llama_tokens draft;
        if (drafts) {
            common_speculative_get_draft_params(drafts.get(), 0) =
                {true, int(limit - count), llama_pos(session.tokens.size()), last, &session.tokens, &draft};
            common_speculative_draft(drafts.get());
        }
        llama_tokens rows{last};
        rows.insert(rows.end(), draft.begin(), draft.end());
        session.read(rows, rows.size());
        const llama_tokens written = common_sampler_sample_and_accept_n(sampler.get(), session.context, draft);
        const auto is_end = [&](llama_token token) { return llama_vocab_is_eog(session.vocab(), token); };
        const auto end = std::find_if(written.begin(), written.end(), is_end);
        count += end - written.begin();
        if (end != written.end()) {
            break;
        }
        if (!draft.empty()) {
            common_speculative_accept(drafts.get(), 0, written.size() - 1);
            session.keep(session.tokens.size() - rows.size() + written.size());
        }
        last = written.back();
    }
    std::cout << count << ' ' << now() - start << std::endl;
}

static void run_perplexity(Session & session, const llama_tokens & text) {
    session.keep(0);
    session.read(text, text.size());
    double surprise = 0;
    for (size_t at = 1; at < text.size(); at++) {
        const float * logits = llama_get_logits_ith(session.context, at - 1);
        double odds = 0;
        for (int token = 0; token < llama_vocab_n_tokens(session.vocab()); token++) {
            odds += std::exp(double(logits[token] - logits[text[at]]));
        }
        surprise += std::log(odds);
    }
    std::cout << text.size() - 1 << ' ' << surprise << std::endl;
}

int main(int argc, char ** argv) {
    if (argc != 3) {
        return 2;
    }
    llama_log_set([](ggml_log_level level, const char * text, void *) {
        if (level == GGML_LOG_LEVEL_ERROR) {
            std::cerr << text;
        }
    }, nullptr);
    llama_backend_init();
    llama_model * model = llama_model_load_from_file(argv[1], llama_model_default_params());
    if (!model) {
        return 1;
    }
    std::cout.precision(10);
    // By flash attention and size, so that a long prompt stays read while other jobs run.
    std::map<std::pair<bool, size_t>, Session> sessions;
    for (std::string line; std::getline(std::cin, line);) {
        std::istringstream words(line);
        std::string job;
        bool has_flash;
        size_t count, length;
        words >> job >> has_flash >> count >> length;
        llama_tokens prompt(length);
        for (llama_token & token : prompt) {
            words >> token;
        }
        llama_context_params settings = llama_context_default_params();
        settings.n_ctx = (length + count) / 1280 * 1280 + 1280;
        settings.n_threads = settings.n_threads_batch = std::stoi(argv[2]);
        settings.flash_attn_type = has_flash ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
        Session & session = sessions[{has_flash, settings.n_ctx}];
        if (!session.context && !(session.context = llama_init_from_model(model, settings))) {
            return 1;
        }
        if (job == "constrained") {
            run_constrained(session, prompt, count, words);
        } else if (job == "perplexity") {
            run_perplexity(session, prompt);
        } else {
            run_free(session, prompt, count, job == "free");
        }
    }
}
