#include "worker/trainer/connection.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cmath>
#include <cstddef>
#include <nlohmann/json.hpp>
#include <system_error>

namespace lineal::trainer {
namespace {

using nlohmann::json;

constexpr int64_t kDefaultWidth = 128;
constexpr int64_t kDefaultDepth = 2;

[[noreturn]] void ThrowSocketError() {
  throw std::system_error(errno, std::generic_category(), "the connection to the worker failed");
}

int64_t Integer(const json& text) { return std::stoll(text.get<std::string>()); }

json Number(double value) {
  if (std::isfinite(value)) return value;
  if (std::isnan(value)) return "NaN";
  return value > 0 ? "Infinity" : "-Infinity";
}

DataSettings ParseData(const json& trainer) {
  return {.data = trainer.at("data"),
          .labels = trainer.value("labels", ""),
          .target = trainer.value("target", ""),
          .validation_data = trainer.value("validation_data", ""),
          .validation_labels = trainer.value("validation_labels", ""),
          .validation_fraction = trainer.value("validation_fraction", 0.0),
          .regression = trainer.at("task") == "regression"};
}

}  // namespace

Connection::Connection(std::string_view address)
    : socket_(fdopen(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "r")) {
  sockaddr_un peer{.sun_family = AF_UNIX};
  const socklen_t size =
      offsetof(sockaddr_un, sun_path) + address.copy(peer.sun_path, sizeof peer.sun_path);
  if (address.starts_with('@')) peer.sun_path[0] = '\0';
  if (!socket_ || connect(fileno(socket_.get()), reinterpret_cast<sockaddr*>(&peer), size) != 0) {
    ThrowSocketError();
  }

  const json welcome = Receive().at("welcome");
  const json& trainer = welcome.at("trainer");
  hidden_ = trainer.value("hidden", hidden_);
  job_ = {.data = ParseData(trainer),
          .precision = trainer.at("precision"),
          .threads = welcome.at("threads"),
          .cuda = welcome.at("gpus") > 0,
          .batch_size = trainer.value("batch_size", 0)};
  job_.batch_size = ParseParams(welcome.at("params")).batch_size;
  job_.in_epochs = welcome.at("unit") == "epochs";
}

Hyperparameters Connection::ParseParams(const json& params) const {
  const auto get = [&](const char* name, double fallback) -> double {
    const auto found = params.find(name);
    if (found == params.end()) return fallback;
    return found->contains("integer") ? Integer(found->at("integer"))
                                      : found->at("number").get<double>();
  };
  const auto count = [&](const char* name, int64_t fallback) -> int64_t {
    return std::llround(get(name, fallback));
  };
  return {.learning_rate = get("learning_rate", 1e-3),
          .weight_decay = get("weight_decay", 0.01),
          .warmup_steps = get("warmup_steps", 0),
          .beta1 = get("beta1", 0.9),
          .beta2 = get("beta2", 0.999),
          .dropout = get("dropout", 0),
          .label_smoothing = get("label_smoothing", 0),
          .batch_size = count("batch_size", job_.batch_size),
          .hidden = hidden_.empty() ? std::vector<int64_t>(count("depth", kDefaultDepth),
                                                           count("width", kDefaultWidth))
                                    : hidden_};
}

std::vector<Segment> Connection::Next(int64_t steps_per_epoch) {
  Send("ready", {{"steps_per_epoch", steps_per_epoch}});
  const json message = Receive();
  std::vector<Segment> segments;
  if (message.is_null()) return segments;
  const json& assignment = message.at("assignment");
  for (const json& segment : assignment.at("segments")) {
    segments.push_back({.id = Integer(segment.at("id")),
                        .start_step = Integer(segment.at("start_step")),
                        .end_step = Integer(segment.at("end_step")),
                        .total_steps = Integer(segment.at("total_steps")),
                        .seed = Integer(segment.at("seed")),
                        .params = ParseParams(segment.at("params")),
                        .continues = segment.at("continues"),
                        .checkpoint = segment.at("checkpoint").get<std::string>(),
                        .output = segment.at("output").get<std::string>(),
                        .averaged_output = segment.at("averaged_output").get<std::string>(),
                        .max_eval_batch_size = assignment.at("max_eval_batch_size")});
  }
  return segments;
}

void Connection::Log(const Segment& segment, int64_t first_step, const Series& series) {
  json list = json::array();
  for (const auto& [name, values] : series) {
    json numbers = json::array();
    for (const double value : values) numbers.push_back(Number(value));
    list.push_back({{"name", name}, {"first_step", first_step}, {"values", std::move(numbers)}});
  }
  Send("metrics", {{"segment", segment.id}, {"series", std::move(list)}});
}

void Connection::Finish(const Segment& segment, const std::map<std::string, Scores>& candidates,
                        const Execution& execution) {
  json list = json::array();
  for (const auto& [name, scores] : candidates) {
    json metrics;
    for (const auto& [metric, value] : scores) metrics[metric] = Number(value);
    list.push_back({{"name", name}, {"metrics", std::move(metrics)}});
  }
  Send("finish", {{"segment", segment.id},
                  {"candidates", std::move(list)},
                  {"execution",
                   {{"precision", execution.precision},
                    {"micro_batch_size", execution.micro_batch_size},
                    {"eval_batch_size", execution.eval_batch_size}}}});
}

void Connection::Fail(std::string_view kind, std::string_view phase, std::string_view message,
                      int64_t batch_size) {
  Send("failure",
       {{"kind", kind}, {"phase", phase}, {"message", message}, {"batch_size", batch_size}});
}

json Connection::Receive() {
  std::string line;
  for (int c = 0; (c = std::getc(socket_.get())) != EOF;) {
    if (c == '\n') return json::parse(line);
    line.push_back(static_cast<char>(c));
  }
  return nullptr;
}

void Connection::Send(const char* kind, const json& body) {
  // A message may quote a data file that is not UTF-8.
  const std::string line =
      json{{kind, body}}.dump(-1, ' ', false, json::error_handler_t::replace) + '\n';
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t sent = send(fileno(socket_.get()), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0) ThrowSocketError();
    rest.remove_prefix(sent);
  }
}

}  // namespace lineal::trainer
