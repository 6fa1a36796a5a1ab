#include <fmt/core.h>

#include <algorithm>

#include "base/folders.h"
#include "base/memory.h"
#include "cli/model_arguments.h"
#include "cli/table.h"
#include "cli/verb.h"
#include "format/names.h"
#include "library/fit.h"
#include "library/local_models.h"
#include "server/json.h"
#include "text/characters.h"

namespace hone {
namespace {

std::string context_of(const Fit& fit) { return fit.context > 0 ? std::to_string(fit.context) : "-"; }
std::string speed_of(const Fit& fit) {
  return fit.decode_per_s > 0 && fit.context > 0
             ? fmt::format("{:.{}f}", fit.decode_per_s, fit.decode_per_s < 10 ? 1 : 0)
             : "-";
}

std::string uses_of(std::vector<std::string> capabilities) {
  for (const auto& [own, plain] : {std::pair("completion", "chat"), {"vision", "images"}, {"insert", "infill"}})
    std::ranges::replace(capabilities, std::string(own), std::string(plain));
  return fmt::format("{}", fmt::join(capabilities, ", "));
}

Json describe(const Fit& fit) {
  return {
      {"fits", fit.fits}, {"memory_bytes", fit.bytes}, {"context", fit.context}, {"decode_per_s", fit.decode_per_s}};
}

Json describe(const ModelDetails& model) {
  Json described{{"family", model.family},
                 {"quant", model.quant},
                 {"parameters", static_cast<uint64_t>(model.parameters)},
                 {"trained_context", model.context},
                 {"capabilities", capabilities(model.abilities)}};
  described.update(describe(model.fit));
  return described;
}

Json describe(const LocalModel& model) {
  return {{"name", model.name},
          {"source", title_of(model.source)},
          {"path", weights_path(model).string()},
          {"bytes", model.bytes},
          {"removable", model.removable()}};
}

Json describe(const Offer& offer) {
  Json described{{"name", offer.name},
                 {"title", offer.model->title},
                 {"summary", offer.model->summary},
                 {"repository", offer.model->repository},
                 {"licence", offer.model->licence},
                 {"quant", offer.quant},
                 {"bytes", offer.download_bytes},
                 {"capabilities", offer.model->capabilities},
                 {"recommended", offer.recommended},
                 {"here", offer.here}};
  described.update(describe(offer.fit));
  return described;
}

class Models final : public Verb {
 public:
  // With one of its actions, under the verb that Ollama has for that.
  static std::unique_ptr<Verb> only(std::string_view verb) {
    auto models = std::make_unique<Models>();
    models->action_ = verb == "list" ? &Models::list_here : verb == "show" ? &Models::inspect : &Models::remove;
    return models;
  }

  void declare(Arguments& arguments) override {
    if (action_ == &Models::list) {
      arguments.choice("ACTION", action_,
                       "Default: list. 'default' shows or sets the model for requests that name none",
                       {{"list", &Models::list},
                        {"inspect", &Models::inspect},
                        {"remove", &Models::remove},
                        {"default", &Models::choose}});
    }
    if (action_ == &Models::list_here) {
      arguments.text("PREFIX", "", prefix_, "Only those whose names begin so");
    } else {
      arguments.text("MODEL", "", model_.name, "A name from the list; to inspect or show, a path will do");
    }
    if (action_ == &Models::remove) arguments.texts("MORE", "", more_, "Others to remove");
    arguments.flag("--all", all_, "Also list what other programs hold and Hone cannot run, with the cause");
    model_.declare_options(arguments);
    arguments.json(json_);
  }

  int run() override {
    (this->*action_)();
    return 0;
  }

 private:
  void list() const {
    const Machine machine = measure_machine(model_.options);
    Json report{{"models", Json::array()}, {"catalogue", Json::array()}};
    const Table here = list_local(machine, report["models"]);
    Table others{{"In the catalogue", "Size", "Context", "Tokens/s", "For", ""}};
    for (const Offer& offer : offers(machine)) {
      report["catalogue"].push_back(describe(offer));
      const char* note = offer.recommended ? "recommended" : offer.fit.fits ? "" : "too large for this machine";
      others.push_back({offer.name, format_bytes(offer.download_bytes), context_of(offer.fit), speed_of(offer.fit),
                        uses_of(offer.model->capabilities), offer.here ? "here" : note});
    }
    if (json_) return print(report);
    here.size() > 1 ? print_table(here) : fmt::println("There is no model on this machine yet.");
    fmt::println("");
    print_table(others);
    fmt::println("\nExpected for {} of memory, read at {:.0f} GB/s. 'hone pull NAME' downloads one.",
                 format_bytes(machine.hardware.host_bytes), machine.hardware.cpu->bytes / 1e9);
  }

  void list_here() const {
    Json report{{"models", Json::array()}};
    const Table here = list_local(measure_machine(model_.options), report["models"]);
    json_ ? print(report) : print_table(here);
  }

  Table list_local(const Machine& machine, Json& report) const {
    const std::optional<LocalModel> first = default_model();
    Table rows{{"On this machine", "Size", "Context", "Tokens/s", "For", "From", ""}};
    for (const LocalModel& model : all_local_models()) {
      if (!lower_case(model.name).starts_with(lower_case(prefix_))) continue;
      Json described = describe(model);
      const bool is_default = first && first->name == model.name;
      described["default"] = is_default;
      Fit fit;
      try {
        const ModelDetails details = inspect_model(model.path, machine);
        described.update(describe(details));
        fit = details.fit;
      } catch (const Error& error) {
        if (!all_ && !model.removable()) continue;
        described["error"] = error.what();
      }
      rows.push_back({model.name, format_bytes(model.bytes), context_of(fit), speed_of(fit),
                      uses_of(described.value("capabilities", std::vector<std::string>())),
                      std::string(title_of(model.source)), described.value("error", is_default ? "default" : "")});
      report.push_back(std::move(described));
    }
    return rows;
  }

  void inspect() const {
    std::error_code ignored;
    const std::filesystem::path typed = expand_home(name());
    const std::optional<LocalModel> local = exists(typed, ignored) ? std::nullopt : std::optional(local_model(name()));
    const std::filesystem::path path = local ? local->path : typed;
    const ModelDetails model = inspect_model(path, measure_machine(model_.options));
    Json report = local ? describe(*local) : Json{{"name", name()}, {"path", path.string()}};
    report.update(describe(model));
    if (json_) return print(report);
    print_table({{"Name", local ? fmt::format("{}, from {}", local->name, title_of(local->source)) : name()},
                 {"Path", report["path"].get<std::string>()},
                 {"Family", model.family},
                 {"For", uses_of(capabilities(model.abilities))},
                 {"Weights", fmt::format("{:.2f} billion, mostly {}", model.parameters / 1e9, model.quant)},
                 {"Memory", format_bytes(model.fit.bytes) + " before any context"},
                 {"Context", fmt::format("{} tokens fit, of its {}", model.fit.context, model.context)},
                 {"Decode", speed_of(model.fit) + " tokens/s expected"}});
  }

  void remove() const {
    std::vector names{local_model(name()).name};
    for (const std::string& other : more_) names.push_back(local_model(other).name);
    for (const std::string& removed : names) {
      const size_t bytes = remove_model(removed);
      json_ ? print({{"name", removed}, {"bytes", bytes}})
            : fmt::println("Removed {}, which frees {}", printable(removed), format_bytes(bytes));
    }
  }

  void choose() const {
    if (!model_.name.empty()) choose_default_model(model_.name);
    const std::optional<LocalModel> model = default_model();
    if (!model) fail("this machine has no model yet; download one with 'hone pull'");
    json_ ? print(describe(*model)) : fmt::println("{}", printable(model->name));
  }

  [[nodiscard]] const std::string& name() const {
    if (model_.name.empty()) fail("name a model too; 'hone models' lists them");
    return model_.name;
  }

  static void print(const Json& report) { fmt::println("{}", to_text(report, 2)); }

  void (Models::*action_)() const = &Models::list;
  ModelArguments model_;
  std::string prefix_;
  std::vector<std::string> more_;
  bool all_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Verb> make_models() { return std::make_unique<Models>(); }
std::unique_ptr<Verb> make_list() { return Models::only("list"); }
std::unique_ptr<Verb> make_show() { return Models::only("show"); }
std::unique_ptr<Verb> make_rm() { return Models::only("rm"); }

}  // namespace hone
