#include <unistd.h>

#include <atomic>
#include <climits>
#include <csignal>
#include <iostream>
#include <iterator>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/utf8.h"
#include "cli/client.h"
#include "cli/verbs.h"
#include "store/model_name.h"
#include "store/text.h"

namespace idem {
namespace {

void write_out(std::string_view text) {
  if (!(std::cout << text << std::flush)) fail(Error::Kind::kFailed, "cannot write the answer");
}

std::string checked_utf8(std::string text) {
  if (!is_valid_utf8(text)) invalid("the prompt is not UTF-8 text; convert it, as with iconv");
  return text;
}

// The same for a file that was saved on Windows.
std::string piped_text() {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string text;
  for (std::istreambuf_iterator<char> next(std::cin), end; next != end; ++next) {
    if (*next == '\n' && text.ends_with('\r')) text.pop_back();
    text += *next;
    if (text.size() > kMaxJsonBytes)
      invalid("the input passes the limit of {} bytes", kMaxJsonBytes);
  }
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

Json read_options(const std::vector<std::string>& settings) {
  Json options = Json::object();
  for (const std::string& setting : settings) {
    const std::size_t equals = setting.find('=');
    if (equals == setting.npos) invalid("--option takes name=value, got {}", shown(setting));
    const std::string name = lower_case(setting.substr(0, equals));
    const Json value = option_from_text(name, setting.substr(equals + 1));
    if (value.is_null()) {
      fmt::print(stderr, "warning: the option {} is retired, and has no effect\n", name);
    } else if (value.is_array()) {
      options[name].push_back(value.front());
    } else {
      options[name] = value;
    }
  }
  return options;
}

// Ollama's lines, which benchmark scripts parse.
void print_timings(const Field& last) {
  const auto print = [](const std::string& label, const std::string& value) {
    fmt::print(stderr, "{:<22}{}\n", label + ':', value);
  };
  const auto number = [&](const std::string& key) { return last[key].integer(0, INT64_MAX); };
  print("total duration", format_duration(number("total_duration")));
  print("load duration", format_duration(number("load_duration")));
  const auto print_phase = [&](const std::string& label, const std::string& key) {
    const std::int64_t count = number(key + "_count");
    const Nanoseconds duration = number(key + "_duration");
    const double rate =
        duration == 0 ? 0 : static_cast<double>(count) * kSecond / static_cast<double>(duration);
    print(label + " count", fmt::format("{} token(s)", count));
    print(label + " duration", format_duration(duration));
    print(label + " rate", fmt::format("{:.2f} tokens/s", rate));
  };
  print_phase("prompt eval", "prompt_eval");
  print_phase("eval", "eval");
}

// While one lives, Ctrl-C makes check() throw, and does not end the process.
class Interruption {
 public:
  struct Asked : std::exception {};

  Interruption() : previous_(std::signal(SIGINT, [](int) { asked = true; })) {}
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption() {
    std::signal(SIGINT, previous_);
    asked = false;
  }

  static void check() {
    if (asked) throw Asked();
  }

 private:
  static inline std::atomic<bool> asked = false;
  void (*previous_)(int);
};

// Ctrl-C that comes just after a reply has ended must not lose the chat.
void remind_how_to_leave(int) {
  constexpr std::string_view kReminder = "\nUse Ctrl-D or /bye to leave.\n>>> ";
  [[maybe_unused]] const auto written = ::write(STDOUT_FILENO, kReminder.data(), kReminder.size());
}

class Session {
 public:
  explicit Session(const RunArguments& arguments)
      : arguments_(arguments),
        options_(read_options(arguments.options)),
        // A server could not honour those two flags.
        client_(arguments.device.device || arguments.device.threads
                    ? Client::in_process(arguments.device.config())
                    : Client::connect()) {}

  // An empty prompt only loads the model. A missing model is pulled.
  void generate(const std::string& prompt) {
    try {
      ask("/api/generate", "prompt", prompt);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::kNotFound) throw;
      pull_verb(client_, arguments_.model);
      ask("/api/generate", "prompt", prompt);
    }
  }

  void chat() {
    fmt::print(stderr,
               "Send a message. Ctrl-C stops a reply, /clear starts over, and /bye leaves.\n");
    std::signal(SIGINT, remind_how_to_leave);
    Json history = Json::array();
    for (std::string line; write_out(">>> "), std::getline(std::cin, line);) {
      const std::string_view command = trimmed(line);
      if (command == "/bye") return;
      if (command == "/clear") history.clear();
      if (command == "/clear" || command.empty()) continue;
      try {
        if (line.starts_with('/')) {
          invalid("unknown command {}; expected /clear or /bye. A space before it sends it as text",
                  shown(command));
        }
        Json messages = history;
        messages.push_back({{"role", "user"}, {"content", checked_utf8(line)}});
        const Interruption interruption;
        const std::string answer = ask("/api/chat", "messages", messages);
        messages.push_back({{"role", "assistant"}, {"content", answer}});
        history = std::move(messages);
      } catch (const Error& error) {
        fmt::print(stderr, "Error: {}\n", error.what());
      }
      write_out("\n");
    }
    write_out("\n");
  }

 private:
  // Prints the answer as it comes, and returns as much of it as came.
  std::string ask(const std::string& path, const char* key, const Json& input) {
    Json request = {{"model", arguments_.model}, {key, input}, {"options", options_}};
    if (arguments_.keep_alive) request["keep_alive"] = *arguments_.keep_alive;
    std::string answer;
    const auto print = [&](const Field& reply) {
      const std::string text = reply["response"].text() + reply["message"]["content"].text();
      write_out(text);
      answer += text;
      if (!reply["eval_count"]) return;
      write_out("\n");
      if (arguments_.verbose) print_timings(reply);
    };
    try {
      client_.post(path, request, print, Interruption::check);
    } catch (const Interruption::Asked&) {
      write_out("\n");
    }
    return answer;
  }

  const RunArguments& arguments_;
  Json options_;
  Client client_;
};

}  // namespace

void run_verb(const RunArguments& arguments) {
  ModelName::parse(arguments.model);
  Session session(arguments);
  const bool typed_in = isatty(STDIN_FILENO) != 0;
  std::string prompt = typed_in ? "" : piped_text();
  for (const std::string& word : arguments.words) prompt += (prompt.empty() ? "" : " ") + word;
  session.generate(checked_utf8(prompt));
  if (arguments.words.empty() && typed_in && isatty(STDOUT_FILENO) != 0) session.chat();
}

}  // namespace idem
