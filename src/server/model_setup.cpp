#include "server/model_setup.h"

#include "library/local_models.h"

namespace hone {

Engine ModelSetup::open(const std::filesystem::path& path, const OnProgress& progress) const {
  EngineOptions chosen = options;
  if (options.speculate)
    chosen.draft = draft.empty() ? catalogue_draft(path) : Draft{resolve_model(draft, progress), draft_required};
  return Engine(path, chosen);
}

}  // namespace hone
