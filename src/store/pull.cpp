#include "store/pull.h"

#include <algorithm>
#include <chrono>

#include "formats/gguf.h"
#include "formats/safetensors.h"
#include "models/model.h"
#include "store/blobs.h"
#include "store/hub.h"
#include "store/hub_selection.h"
#include "store/layers.h"
#include "store/read_json.h"
#include "store/text.h"

namespace idem {
namespace {

// Repeats the current event ten times a second, which also lets the sink cancel a stalled pull.
class Reporter {
 public:
  explicit Reporter(const ProgressSink& sink) : sink_(sink) {}

  void begin(Progress event) {
    event_ = std::move(event);
    send();
  }
  void begin_blob(const Digest& digest, std::uint64_t total, std::uint64_t completed) {
    begin({"pulling " + digest.hex().substr(0, 12), digest.text(), total, completed});
  }
  void set_completed(std::uint64_t bytes) { event_.completed = bytes; }
  void tick() {
    if (std::chrono::steady_clock::now() - sent_ >= std::chrono::milliseconds(100)) send();
  }

 private:
  void send() {
    sink_(event_);
    sent_ = std::chrono::steady_clock::now();
  }

  const ProgressSink& sink_;
  Progress event_;
  std::chrono::steady_clock::time_point sent_;
};

void check_config(std::string_view text, std::optional<Mix> mix) {
  const Settings config = Settings::from_json(text, "config.json");
  check_architecture(config.get<std::string_view>("model_type"));
  check_quantisation(config);
  if (mix && declares_quantisation(config)) {
    invalid("the tag asks for {}, but the repository is quantised already; leave the tag out",
            name_of(*mix));
  }
}

// Whether enough of the file has come to tell. Throws if idem could not run it.
bool has_usable_header(const NamedFile& gguf) {
  const std::optional<Settings> settings = read_gguf_start(gguf);
  if (!settings) return false;
  // Of a split file, only the first part names it.
  if (const auto name = settings->find<std::string_view>("general.architecture")) {
    check_architecture(*name);
  }
  return true;
}

class Pull {
 public:
  Pull(const Store& store, const ModelName& name, const HubSettings& hub, Reporter& reporter)
      : store_(store),
        reporter_(reporter),
        tick_([&reporter] { reporter.tick(); }),
        repository_(hub, name.owner + "/" + name.model, tick_) {}

  ModelDraft fetch(const std::string& tag) {
    const HubFiles& files = repository_.files();
    std::vector<std::string> paths = select_gguf(files, tag);
    is_gguf_ = !paths.empty();
    // A config.json beside GGUF files describes their source, whose architecture may be another.
    if (!is_gguf_) {
      mix_ = find_mix(tag);
      check_config(repository_.read(files.at("config.json")), mix_);
      paths = select_safetensors(
          files, [&] { return repository_.read(files.at(std::string(kSafetensorsIndex))); });
    }
    check_space(paths);
    std::map<std::string, Digest> blobs;
    for (const std::string& path : paths) {
      const HubFile& file = files.at(path);
      const Digest digest = file.is_large ? fetch_large(file) : fetch_small(file);
      hold(digest);
      reporter_.begin_blob(digest, file.size, file.size);
      blobs.emplace(path, digest);
    }
    // Each file was hashed as it came, but clients expect this step.
    reporter_.begin({"verifying sha256 digest"});
    ModelDraft draft(store_, layers_of_files(store_, blobs));
    if (is_gguf_) add_ollama_defaults(draft);
    return draft;
  }

  // What fetch() found that the weights must be quantised to.
  std::optional<Mix> mix() const { return mix_; }

 private:
  void check_space(const std::vector<std::string>& paths) const {
    double needed = 0;
    for (const std::string& path : paths) {
      const HubFile& file = repository_.files().at(path);
      std::uint64_t held = 0;
      if (file.is_large) {
        const Digest digest = repository_.digest(file);
        auto status = file_status(blob_path(store_, digest));
        if (!status) status = file_status(partial_path(store_, digest));
        if (status) held = std::min(status->size, file.size);
      }
      needed += static_cast<double>(file.size - held);
    }
    const auto free = static_cast<double>(free_disk_bytes(partial_folder(store_)));
    if (needed > free) {
      fail(Error::Kind::kFailed,
           "the model needs {:.2f} GB more, but the disk has {:.2f} GB free; free some space, or "
           "point OLLAMA_MODELS at a larger disk",
           needed / 1e9, free / 1e9);
    }
  }

  Digest fetch_small(const HubFile& file) {
    const std::string content = repository_.read(file);
    Digest digest = Digest::of(content);
    if (!is_intact(digest)) store_.add_blob(digest, [&](const ByteSink& sink) { sink(content); });
    return digest;
  }

  Digest fetch_large(const HubFile& file) {
    Digest digest = repository_.digest(file);
    reporter_.begin_blob(digest, file.size, 0);
    // The writer comes first: it waits for any other pull of this blob, which may finish it.
    BlobWriter writer(store_, digest, tick_);
    if (is_intact(digest)) {
      writer.clear();
      return digest;
    }
    const bool resumed = writer.size() > 0;
    download_rest(file, writer);
    if (resumed && !writer.matches()) {
      // A power cut can leave anything in the bytes that were kept.
      writer.clear();
      download_rest(file, writer);
    }
    if (!writer.matches()) {
      writer.clear();
      fail(Error::Kind::kFailed,
           "digest mismatch in {}: what the Hub sent does not hash to the {} that it lists",
           shown(file.path), digest.text());
    }
    writer.commit();
    return digest;
  }

  void download_rest(const HubFile& file, BlobWriter& writer) {
    if (writer.size() >= file.size) return;
    reporter_.set_completed(writer.size());
    // A GGUF header's size is not stated, so it is tried each time the bytes have doubled.
    std::uint64_t next_look = is_gguf_ ? 64 << 10 : UINT64_MAX;
    repository_.stream(file, writer.size(), [&](std::string_view bytes) {
      writer.append(bytes);
      reporter_.set_completed(writer.size());
      if (writer.size() < next_look) return;
      try {
        const std::string path = partial_path(store_, repository_.digest(file));
        next_look = has_usable_header({file.path, path}) ? UINT64_MAX : 2 * writer.size();
      } catch (const Error&) {
        writer.clear();
        throw;
      }
    });
  }

  // Ollama names a blob before it checks it, so a name proves nothing.
  bool is_intact(const Digest& digest) {
    if (hold(digest) &&
        hash_file(File::for_reading(blob_path(store_, digest), "blob " + digest.text()), tick_) ==
            digest) {
      return true;
    }
    held_.erase(digest);
    return false;
  }

  // Another pull, which quantises the same weights, would otherwise remove them as it ends.
  bool hold(const Digest& digest) {
    if (held_.contains(digest)) return true;
    std::optional<File> file = hold_blob(store_, digest);
    if (file) held_.emplace(digest, std::move(*file));
    return file && held_.at(digest).is_at_its_path();
  }

  // A GGUF repository may carry a system text and options for Ollama's users.
  void add_ollama_defaults(ModelDraft& draft) {
    constexpr std::size_t kLongestParameters = 4096;
    const HubFiles& files = repository_.files();
    if (files.contains("system"))
      draft.add(media_type::kSystem, repository_.read(files.at("system")));
    if (!files.contains("params")) return;
    std::string text = repository_.read(files.at("params"));
    if (text.size() > kLongestParameters ||
        !nlohmann::json::parse(text, nullptr, false).is_object()) {
      invalid("the repository's \"params\" file is {}; expected a JSON object of at most {} bytes",
              shown(text), kLongestParameters);
    }
    draft.add(media_type::kParameters, std::move(text));
  }

  const Store& store_;
  Reporter& reporter_;
  std::function<void()> tick_;
  HubRepository repository_;
  bool is_gguf_ = false;
  std::optional<Mix> mix_;
  std::map<Digest, File> held_;
};

}  // namespace

HubSettings HubSettings::from_environment() {
  HubSettings settings;
  std::string endpoint = environment_value("HF_ENDPOINT");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  if (!endpoint.empty()) settings.endpoint = endpoint;
  settings.token = environment_value("HF_TOKEN");
  settings.ca_file = environment_value("SSL_CERT_FILE");
  if (settings.ca_file.empty()) settings.ca_file = environment_value("CURL_CA_BUNDLE");
  settings.ca_folder = environment_value("SSL_CERT_DIR");
  return settings;
}

bool is_hub_name(const ModelName& name) {
  const std::string host = lower_case(name.host);
  return host == "hf.co" || host == "huggingface.co";
}

void pull_model(const Store& store, const ModelName& name, const HubSettings& hub,
                const ProgressSink& progress) {
  if (!is_hub_name(name)) {
    invalid(
        "cannot pull '{}' from {}: idem pulls only from Hugging Face so far; use a name like "
        "hf.co/USER/REPOSITORY[:QUANTISATION]",
        name.display(), name.host);
  }
  Reporter reporter(progress);
  reporter.begin({"pulling manifest"});
  std::set<Digest> unquantised;
  {
    Pull pull(store, name, hub, reporter);
    ModelDraft draft = pull.fetch(name.tag);
    if (const auto mix = pull.mix()) unquantised = draft.quantise(*mix, progress);
    // Old answers can be repeated only with the old weights, which the Hub may no longer have.
    draft.publish(name, Orphans::kKeep, progress);
  }  // The pull holds its blobs until here.
  if (orphans_by_environment() == Orphans::kRemove) remove_unused_blobs(store, unquantised);
}

}  // namespace idem
