// TensorBoard's file format. The field numbers are those of event.proto and summary.proto there.
#ifndef LINEAL_CLIENT_EXPORT_EVENT_FILE_H_
#define LINEAL_CLIENT_EXPORT_EVENT_FILE_H_

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/crc/crc32c.h"
#include "lineal/v1/metrics.pb.h"

namespace lineal {

// The bytes of a protobuf message, field by field.
class Fields {
 public:
  Fields& Int(int field, uint64_t value) { return Varint(field << 3).Varint(value); }
  Fields& Double(int field, double value) { return Varint(field << 3 | 1).Raw(value); }
  Fields& Float(int field, float value) { return Varint(field << 3 | 5).Raw(value); }
  Fields& Bytes(int field, std::string_view value) {
    Varint(field << 3 | 2).Varint(value.size()).bytes.append(value);
    return *this;
  }

  template <typename Number>
  Fields& Raw(Number value) {
    static_assert(std::endian::native == std::endian::little);
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }

  std::string bytes;

 private:
  Fields& Varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes.push_back(static_cast<char>(value | 0x80));
    bytes.push_back(static_cast<char>(value));
    return *this;
  }
};

// Collects values, and makes an event of those of each step.
class EventWriter {
 public:
  explicit EventWriter(double unix_seconds) : unix_seconds_(unix_seconds) {
    Record(Fields().Double(1, unix_seconds).Bytes(3, "brain.Event:2").bytes);
  }

  void AddNumber(std::string_view tag, double number) {
    Add(Value(tag).Float(2, static_cast<float>(number)));
  }

  void AddHistogram(std::string_view tag, const v1::Histogram& histogram) {
    if (histogram.counts().empty() || histogram.edges_size() != histogram.counts_size() + 1) return;
    Fields edges, counts, fields;
    double total = 0;
    for (int bin = 0; bin < histogram.counts_size(); ++bin) {
      edges.Raw(histogram.edges(bin + 1));
      counts.Raw(histogram.counts(bin));
      total += histogram.counts(bin);
    }
    fields.Double(1, histogram.edges(0)).Double(2, *histogram.edges().rbegin()).Double(3, total);
    Add(Value(tag).Bytes(5, fields.Bytes(6, edges.bytes).Bytes(7, counts.bytes).bytes));
  }

  void AddMarkdown(std::string_view tag, std::string_view text) {
    constexpr int kStringType = 7;
    const std::string tensor = Fields().Int(1, kStringType).Bytes(2, "").Bytes(8, text).bytes;
    const std::string metadata = Fields().Bytes(1, Fields().Bytes(1, "text").bytes).bytes;
    Add(Value(tag).Bytes(8, tensor).Bytes(9, metadata));
  }

  void EndStep(int64_t step) {
    if (summary_.bytes.empty()) return;
    scratch_.bytes.clear();
    Record(scratch_.Double(1, unix_seconds_).Int(2, step).Bytes(5, summary_.bytes).bytes);
    summary_.bytes.clear();
  }

  // The bytes of the file since the last call.
  std::string Take() { return std::exchange(records_.bytes, {}); }

 private:
  Fields& Value(std::string_view tag) {
    scratch_.bytes.clear();
    return scratch_.Bytes(1, tag);
  }

  void Add(const Fields& value) { summary_.Bytes(1, value.bytes); }

  void Record(std::string_view event) {
    const uint64_t size = event.size();
    AppendChecked({reinterpret_cast<const char*>(&size), sizeof size});
    AppendChecked(event);
  }

  void AppendChecked(std::string_view bytes) {
    records_.bytes.append(bytes);
    records_.Raw(std::rotr(static_cast<uint32_t>(absl::ComputeCrc32c(bytes)), 15) + 0xa282ead8);
  }

  const double unix_seconds_;
  Fields scratch_, summary_, records_;
};

}  // namespace lineal

#endif  // LINEAL_CLIENT_EXPORT_EVENT_FILE_H_
