// Matching what a job asks for with what a worker has.
#ifndef LINEAL_COMMON_OFFER_H_
#define LINEAL_COMMON_OFFER_H_

#include <algorithm>
#include <cmath>
#include <string>

#include "absl/strings/str_cat.h"
#include "common/params.h"
#include "common/text.h"
#include "lineal/worker/v1/worker_service.pb.h"

namespace lineal {

// A card that is sold as having 80 GB reports a little less.
inline bool GpuSuits(const worker::v1::Offer& offer, int gpu, const v1::Resources& resources) {
  const double has = gpu < offer.gpu_memory_gb_size() ? offer.gpu_memory_gb(gpu) : 0;
  return std::ceil(has) >= resources.gpu_memory_gb();
}

// What keeps a worker from running one such slot even if it ran nothing else, as in "has 2 GPUs,
// but resources.gpus is 4"; empty if nothing does.
inline std::string Shortfall(const worker::v1::Offer& offer, const v1::Resources& resources) {
  if (offer.slots() == 0 && offer.cpus() < resources.cpus()) {
    return absl::StrCat("has ", offer.cpus(), " cores, but resources.cpus is ", resources.cpus());
  }
  if (offer.memory_gb() < resources.memory_gb()) {
    return absl::StrCat("has ", ShortText(offer.memory_gb()),
                        " GiB of memory, but resources.memory_gb is ", resources.memory_gb());
  }
  int gpus = 0;
  for (int gpu = 0; gpu < offer.gpus(); ++gpu) gpus += GpuSuits(offer, gpu, resources);
  if (gpus < resources.gpus()) {
    const double size = resources.gpu_memory_gb();
    return absl::StrCat("has ", gpus, " GPUs", size > 0 ? absl::StrCat(" of ", size, " GiB") : "",
                        ", but resources.gpus is ", resources.gpus());
  }
  for (const std::string& name : SortedKeys(resources.labels())) {
    const auto label = offer.labels().find(name);
    if (label == offer.labels().end() || label->second != resources.labels().at(name)) {
      return absl::StrCat("lacks the label ", name, "=", resources.labels().at(name));
    }
  }
  return "";
}

}  // namespace lineal

#endif  // LINEAL_COMMON_OFFER_H_
