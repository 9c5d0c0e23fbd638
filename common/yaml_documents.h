#ifndef LINEAL_COMMON_YAML_DOCUMENTS_H_
#define LINEAL_COMMON_YAML_DOCUMENTS_H_

#include <sstream>
#include <string>
#include <vector>

#include "yaml-cpp/eventhandler.h"
#include "yaml-cpp/yaml.h"

namespace lineal {

// YAML::LoadAll, except that it throws at a comma outside any brackets. There yaml-cpp reads empty
// documents, without moving on, until memory runs out.
inline std::vector<YAML::Node> LoadDocuments(const std::string& text) {
  using Mark = const YAML::Mark&;
  using Text = const std::string&;
  struct Progress final : YAML::EventHandler {
    void OnDocumentStart(Mark mark) override {
      if (mark.pos == last) throw YAML::ParserException(mark, "this does not belong here");
      last = mark.pos;
    }
    void OnDocumentEnd() override {}
    void OnNull(Mark, YAML::anchor_t) override {}
    void OnAlias(Mark, YAML::anchor_t) override {}
    void OnScalar(Mark, Text, YAML::anchor_t, Text) override {}
    void OnSequenceStart(Mark, Text, YAML::anchor_t, YAML::EmitterStyle::value) override {}
    void OnSequenceEnd() override {}
    void OnMapStart(Mark, Text, YAML::anchor_t, YAML::EmitterStyle::value) override {}
    void OnMapEnd() override {}
    int last = -1;
  } progress;
  std::istringstream stream(text);
  for (YAML::Parser parser(stream); parser.HandleNextDocument(progress);) {
  }
  return YAML::LoadAll(text);
}

}  // namespace lineal

#endif  // LINEAL_COMMON_YAML_DOCUMENTS_H_
