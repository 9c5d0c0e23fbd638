#include "worker/agent/handover.h"

#include <unistd.h>

#include <algorithm>

#include "common/status.h"

namespace lineal {
namespace {

bool IsLarge(const v1::Manifest::File& file) { return file.size_bytes() > 8 << 20; }

}  // namespace

absl::Status Handover::Give(const CachedRef& checkpoint, const fs::path& to, bool continues) {
  const v1::Manifest& manifest = checkpoint->manifest;
  const bool trusted = only_reads_[continues] && std::ranges::any_of(manifest.files(), IsLarge);
  if (geteuid() != 0 || trusted) return checkpoint->LinkTo(to);
  LINEAL_RETURN_IF_ERROR(checkpoint->CopyTo(to));
  // Dated back, so that a write shows however soon it comes.
  const auto earlier = fs::file_time_type::clock::now() - std::chrono::seconds(2);
  for (std::error_code ignored; const v1::Manifest::File& file : manifest.files()) {
    fs::last_write_time(to / file.path(), earlier, ignored);
  }
  LINEAL_ASSIGN_OR_RETURN(std::string stamp, Stamp(to, manifest));
  copies_.push_back({to, manifest, std::move(stamp), continues});
  return absl::OkStatus();
}

void Handover::Inspect() {
  for (const Copy& copy : std::exchange(copies_, {})) {
    only_reads_[copy.continues] = Stamp(copy.path, copy.manifest).value_or("") == copy.stamp;
  }
}

}  // namespace lineal
