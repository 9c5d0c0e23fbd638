// Highway includes this once for each instruction set.
#if defined(LINEAL_WORKER_TRAINER_CPU_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LINEAL_WORKER_TRAINER_CPU_VECTORS_INL_H_
#undef LINEAL_WORKER_TRAINER_CPU_VECTORS_INL_H_
#else
#define LINEAL_WORKER_TRAINER_CPU_VECTORS_INL_H_
#endif

#include <hwy/highway.h>

#include "worker/trainer/cpu/elements.h"

HWY_BEFORE_NAMESPACE();
namespace lineal::trainer::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;
using Vector = hn::Vec<Floats>;
inline constexpr int64_t kLanes = hn::MaxLanes(Floats());

HWY_INLINE Vector All(float value) { return hn::Set(Floats(), value); }
HWY_INLINE float Sum(Vector values) { return hn::ReduceSum(Floats(), values); }

// The lanes from `count` on are zero.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> LoadSome(Tag tag, const void* from, int64_t count) {
  const auto* typed = static_cast<const hn::TFromD<Tag>*>(from);
  return count >= static_cast<int64_t>(hn::MaxLanes(tag)) ? hn::LoadU(tag, typed)
                                                          : hn::LoadN(tag, typed, count);
}

template <typename Tag>
HWY_INLINE void StoreSome(hn::Vec<Tag> values, Tag tag, void* to, int64_t count) {
  auto* typed = static_cast<hn::TFromD<Tag>*>(to);
  count >= kLanes ? hn::StoreU(values, tag, typed) : hn::StoreN(values, tag, typed, count);
}

HWY_INLINE hn::Vec<Words> ReadHalfWords(const void* from, int64_t count) {
  return hn::PromoteTo(Words(), LoadSome(hn::Rebind<uint16_t, Floats>(), from, count));
}

HWY_INLINE Vector Read(const float* from, int64_t at, int64_t count) {
  return LoadSome(Floats(), from + at, count);
}

HWY_INLINE Vector Read(Elements from, int64_t at, int64_t count) {
  if (!from.bf16) return LoadSome(Floats(), from.data + 4 * at, count);
  return hn::BitCast(Floats(), hn::ShiftLeft<16>(ReadHalfWords(from.data + 2 * at, count)));
}

HWY_INLINE void Write(Vector values, float* to, int64_t at, int64_t count) {
  StoreSome(values, Floats(), to + at, count);
}

HWY_INLINE void Write(Vector values, Elements to, int64_t at, int64_t count) {
  if (!to.bf16) return StoreSome(values, Floats(), to.data + 4 * at, count);
  const hn::Rebind<uint16_t, Floats> halves;
  const auto rounded = hn::DemoteTo(hn::Rebind<hwy::bfloat16_t, Floats>(), values);
  StoreSome(hn::BitCast(halves, rounded), halves, to.data + 2 * at, count);
}

// NaN stays NaN.
HWY_INLINE Vector Relu(Vector values) { return hn::IfThenZeroElse(values < All(0), values); }

// Calls `visit(at, count)` for each vector's worth of `size` elements.
template <typename Visit>
HWY_INLINE HWY_FLATTEN void ForVectors(int64_t size, Visit visit) {
  int64_t at = 0;
  for (; at + kLanes <= size; at += kLanes) visit(at, kLanes);
  if (at < size) visit(at, size - at);
}

}  // namespace lineal::trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
