#include "worker/trainer/progress.h"

#include <algorithm>
#include <format>
#include <numeric>
#include <random>
#include <string>

#include "worker/trainer/random.h"

namespace lineal::trainer {
namespace {

constexpr int64_t kStepsToDoubleScale = 2000;
// A diverged trial overflows at every scale.
constexpr double kMinLossScale = 0x1p-14;

}  // namespace

Progress::Progress(const Metadata& saved)
    : seed_(std::stoul(saved.at("seed"))),
      step_(std::stoll(saved.at("step"))),
      updates_(std::stoll(saved.at("updates"))),
      epoch_(std::stoll(saved.at("epoch"))),
      offset_(std::stoll(saved.at("offset"))),
      loss_scale_(std::stod(saved.at("loss_scale"))),
      steps_at_scale_(std::stoll(saved.at("steps_at_scale"))) {}

Metadata Progress::Save() const {
  return {{"seed", std::to_string(seed_)},
          {"step", std::to_string(step_)},
          {"updates", std::to_string(updates_)},
          {"epoch", std::to_string(epoch_)},
          {"offset", std::to_string(offset_)},
          {"loss_scale", std::format("{}", loss_scale_)},
          {"steps_at_scale", std::to_string(steps_at_scale_)}};
}

std::span<const int64_t> Progress::Advance(int64_t examples, int64_t count) {
  ++step_;
  if (offset_ >= examples) {
    ++epoch_;
    offset_ = 0;
    order_.clear();
  }
  if (order_.empty()) {
    order_.resize(examples);
    std::iota(order_.begin(), order_.end(), 0);
    // Steps take the streams from 0 up.
    std::shuffle(order_.begin(), order_.end(), std::mt19937_64(StreamSeed(seed_, -1 - epoch_)));
  }
  const auto rows = std::span(order_).subspan(offset_, std::min(count, examples - offset_));
  offset_ += std::ssize(rows);
  return rows;
}

uint32_t Progress::StepSeed() const { return StreamSeed(seed_, step_); }

bool Progress::Judge(bool scaling, bool finite) {
  if (scaling && (!finite || ++steps_at_scale_ == kStepsToDoubleScale)) {
    loss_scale_ = finite ? loss_scale_ * 2 : std::max(loss_scale_ / 2, kMinLossScale);
    steps_at_scale_ = 0;
  }
  if (scaling && !finite) return false;
  ++updates_;
  return true;
}

}  // namespace lineal::trainer
