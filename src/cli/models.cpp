// The verbs pull, create and list.
#include <algorithm>
#include <array>
#include <climits>
#include <ctime>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/client.h"
#include "cli/progress_display.h"
#include "cli/verbs.h"
#include "formats/quantise.h"
#include "store/model_name.h"
#include "store/text.h"

namespace idem {
namespace {

std::uint64_t size_in(const Field& field) {
  return field ? field.integer(0, INT64_MAX) : 0;
}

void post_with_progress(Client& client, const std::string& path, const Json& request) {
  ProgressDisplay display;
  client.post(path, request, [&](const Field& event) {
    display.show({.status = event["status"].text(),
                  .total = size_in(event["total"]),
                  .completed = size_in(event["completed"])});
  });
}

// Such as "3 hours ago", for a time from idem, which is in UTC.
std::string age_of(const std::string& time) {
  constexpr std::time_t kDay = 86400;
  constexpr auto kUnits = std::to_array<std::pair<std::string_view, std::time_t>>({
      {"year", 365 * kDay},
      {"month", 30 * kDay},
      {"week", 7 * kDay},
      {"day", kDay},
      {"hour", 3600},
      {"minute", 60},
      {"second", 1},
  });
  std::tm parts{};
  if (strptime(time.c_str(), "%Y-%m-%dT%H:%M:%S", &parts) == nullptr) return time;
  const std::time_t age = unix_now() / kSecond - timegm(&parts);
  for (const auto& [name, seconds] : kUnits) {
    const std::time_t count = age / seconds;
    if (count > 0) return fmt::format("{} {}{} ago", count, name, count == 1 ? "" : "s");
  }
  return "Less than a second ago";
}

}  // namespace

void pull_verb(Client& client, const std::string& model) {
  post_with_progress(client, "/api/pull", {{"model", model}});
}

void create_verb(Client& client, const std::string& model, const std::string& modelfile,
                 const std::string& mix) {
  // Checked before minutes of hashing.
  ModelName::parse(model);
  if (!mix.empty()) parse_mix(mix);
  fmt::print(stderr, "gathering model components\n");
  const CreatePlan plan = plan_create(modelfile, option_from_text);
  for (const std::string& warning : plan.warnings) fmt::print(stderr, "warning: {}\n", warning);
  for (const Upload& file : plan.uploads) {
    ProgressDisplay display;
    const std::string status = "copying " + file.digest.hex().substr(0, 12);
    client.upload(file, [&](std::uint64_t sent) {
      display.show({.status = status, .total = file.size, .completed = sent});
    });
  }
  Json request = Json::parse(plan.request);
  request["model"] = model;
  if (!mix.empty()) request["quantize"] = mix;
  post_with_progress(client, "/api/create", request);
}

void list_verb(Client& client, const std::string& prefix) {
  using Row = std::array<std::string, 4>;
  std::vector<Row> rows = {{"NAME", "ID", "SIZE", "MODIFIED"}};
  client.get("/api/tags", [&](const Field& reply) {
    for (const Field& model : reply["models"].items()) {
      if (!lower_case(model["name"].text()).starts_with(lower_case(prefix))) continue;
      rows.push_back({model["name"].text(), model["digest"].text().substr(0, 12),
                      format_bytes(size_in(model["size"])), age_of(model["modified_at"].text())});
    }
  });
  std::array<std::size_t, 3> widths{};
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) fmt::print("{:{}}", row[i], widths[i] + 4);
    fmt::print("{}\n", row.back());
  }
}

}  // namespace idem
