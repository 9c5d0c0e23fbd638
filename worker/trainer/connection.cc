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

[[noreturn]] void ThrowSocketError() {
  throw std::system_error(errno, std::generic_category(), "the connection to the worker failed");
}

int64_t Integer(const json& text) { return std::stoll(text.get<std::string>()); }

json Number(double value) {
  if (std::isfinite(value)) return value;
  if (std::isnan(value)) return "NaN";
  return value > 0 ? "Infinity" : "-Infinity";
}

json Numbers(const std::vector<double>& values) {
  json::array_t numbers;
  numbers.reserve(values.size());
  for (const double value : values) numbers.push_back(Number(value));
  return numbers;
}

BuiltInSettings ParseBuiltIn(const json& trainer) {
  return {.model = trainer.at("model"),
          .data = {.data = trainer.at("data"),
                   .labels = trainer.value("labels", ""),
                   .target = trainer.value("target", ""),
                   .validation_data = trainer.value("validation_data", ""),
                   .validation_labels = trainer.value("validation_labels", ""),
                   .validation_fraction = trainer.value("validation_fraction", 0.0),
                   .regression = trainer.value("task", "") == "regression"},
          .options = {.precision = trainer.at("precision"),
                      .batch_size = trainer.value("batch_size", 0),
                      .micro_batch_size = trainer.value("micro_batch_size", 0),
                      .eval_batch_size = trainer.value("eval_batch_size", 0),
                      .activation_checkpointing = trainer.value("activation_checkpointing", false),
                      .loss_scale = trainer.value("loss_scale", Options().loss_scale),
                      .init_weights = trainer.value("init_weights", "")},
          .hidden = trainer.value("hidden", std::vector<int64_t>()),
          .channels = trainer.value("channels", std::vector<int64_t>()),
          .width = trainer.value("width", 0),
          .depth = trainer.value("depth", 0),
          .heads = trainer.value("heads", 0),
          .context = trainer.value("context", 0)};
}

Params ParseParams(const json& params) {
  Params::Values values;
  for (const auto& [name, scalar] : params.items()) {
    const json& value = scalar.front();
    if (scalar.contains("integer")) {
      values[name] = static_cast<double>(Integer(value));
    } else if (value.is_string()) {
      values[name] = value.get<std::string>();
    } else {
      values[name] = value.is_boolean() ? value.get<bool>() : value.get<double>();
    }
  }
  return Params(std::move(values));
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
  job_ = {.params = ParseParams(welcome.at("params")),
          .threads = welcome.at("threads"),
          .cuda = welcome.at("gpus") > 0,
          .in_epochs = welcome.at("unit") == "epochs",
          .diagnostics_interval = Integer(welcome.at("diagnostics_interval"))};
  if (welcome.contains("trainer")) job_.built_in = ParseBuiltIn(welcome.at("trainer"));
}

Assignment Connection::Next(int64_t steps_per_epoch) {
  Send("ready", {{"steps_per_epoch", steps_per_epoch}});
  const json message = Receive();
  if (message.is_null()) return {};
  const json& given = message.at("assignment");
  Assignment assignment = {.max_micro_batch_size = given.at("max_micro_batch_size"),
                           .max_eval_batch_size = given.at("max_eval_batch_size")};
  for (const json& segment : given.at("segments")) {
    assignment.segments.push_back(
        {.id = Integer(segment.at("id")),
         .parent = Integer(segment.value("parent", "0")),
         .start_step = Integer(segment.at("start_step")),
         .end_step = Integer(segment.at("end_step")),
         .total_steps = Integer(segment.at("total_steps")),
         .seed = Integer(segment.at("seed")),
         .params = ParseParams(segment.at("params")),
         .continues = segment.at("continues"),
         .checkpoint = segment.at("checkpoint").get<std::string>(),
         .output = segment.at("output").get<std::string>(),
         .averaged_output = segment.at("averaged_output").get<std::string>()});
  }
  return assignment;
}

void Connection::Log(const Segment& segment, const Metrics& metrics) {
  json body = {{"segment", segment.id}};
  for (const auto& [name, series] : metrics) {
    json& entry = body["series"].emplace_back();
    entry["name"] = name;
    entry["first_step"] = series.first_step;
    entry["steps"] = series.steps;
    entry["values"] = Numbers(series.values);
    for (const Histogram& histogram : series.histograms) {
      entry["histograms"].push_back({{"edges", histogram.edges}, {"counts", histogram.counts}});
    }
  }
  Send("metrics", body);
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
  const std::string line = "{" + json(kind).dump() + ":" +
                           body.dump(-1, ' ', false, json::error_handler_t::replace) + "}\n";
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t sent = send(fileno(socket_.get()), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0) ThrowSocketError();
    rest.remove_prefix(sent);
  }
}

}  // namespace lineal::trainer
