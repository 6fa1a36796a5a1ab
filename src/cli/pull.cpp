#include <fmt/core.h>

#include <cstdio>

#include "base/console.h"
#include "base/folders.h"
#include "base/signals.h"
#include "cli/download_bar.h"
#include "cli/verb.h"
#include "format/model_files.h"
#include "library/fit.h"
#include "text/request_json.h"

namespace hone {
namespace {

class Pull : public Verb {
 public:
  void declare(Arguments& arguments) override {
    arguments.text(
        "MODEL", "", name_,
        "A catalogue name, org/repo[:quant], or a name in Ollama's registry. Default: the best that fits this machine");
    arguments.number("--tune", budget_, "Seconds to tune for after a download. Default: 60 on a terminal, else 0", 0)
        .placeholder = "SECONDS";
    arguments.json(json_);
  }

  int run() override {
    if (name_.empty()) name_ = recommended_model({});
    bool downloaded = false;
    const Pulled pulled = pull_model(name_, [&, bar = download_bar()](const DownloadProgress& now) {
      downloaded |= now.stage == DownloadProgress::Stage::downloading;
      bar(now);
    });
    if (!pulled.unchecked.empty()) fmt::print(stderr, "Keeping the cached model, unchecked: {}\n", pulled.unchecked);
    const ModelFiles model = open_model_files(pulled.path);
    fmt::print("{}\n", json_ ? describe(model) : model.path.string());
    std::fflush(stdout);
    if (downloaded && budget_ > 0) tune(model.path);
    return 0;
  }

 private:
  // The model is here whatever comes of this.
  void tune(const std::filesystem::path& model) const {
    fmt::print(stderr, "Tuning it for this machine, for up to {} s. Ctrl-C skips the rest.\n", budget_);
    Interrupts().run_in_foreground(
        {executable_path().string(), "tune", model.string(), "--quiet", "--budget", std::to_string(budget_)}, {});
  }

  static std::string describe(const ModelFiles& model) {
    const Json report{{"name", model.name},
                      {"path", model.path.string()},
                      {"format", model.format == ModelFiles::Format::gguf ? "gguf" : "safetensors"},
                      {"tensors", model.tensors.size()}};
    return to_text(report, 2);
  }

  std::string name_;
  int budget_ = is_terminal(Stream::errors) ? 60 : 0;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Verb> make_pull() { return std::make_unique<Pull>(); }

}  // namespace hone
