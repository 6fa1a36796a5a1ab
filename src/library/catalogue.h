#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hone {

// A model that Hone recommends, as catalogue.json describes it.
struct CatalogueModel {
  struct Edition {
    std::string quant;      // as it follows the colon
    size_t bytes = 0;       // of the download, roughly
    size_t read_bytes = 0;  // of the weights that decoding one token reads
    size_t expert_bytes = 0;
  };

  std::string name;  // such as "qwen3.5-9b"
  std::string title;
  std::string summary;
  std::string licence;
  std::string repository;
  std::string plain_repository;  // of the same weights with no prediction layer. A copy that is here already serves
  std::vector<std::string> capabilities{"completion"};  // as in library/facts.h. Without the first, it is not for chat
  size_t projector_bytes = 0;                           // of the mmproj file that comes with it, roughly
  std::string draft;                                    // the name of an entry that can draft tokens for it, or empty
  size_t recommended_from_gib = SIZE_MAX;               // of memory
  double parameters = 0;
  double active_parameters = 0;  // that one token is multiplied by
  double experts_used = 0;       // the fraction of the experts that one token uses
  int layers = 0;
  int context = 0;                // positions that it was trained for
  size_t position_values = 0;     // keys and values of one position, in all layers
  size_t recurrent_bytes = 0;     // of one sequence
  size_t window_values = 0;       // likewise
  std::vector<Edition> editions;  // the usual one, then smaller ones

  [[nodiscard]] bool can(std::string_view what) const { return std::ranges::count(capabilities, what) > 0; }
  [[nodiscard]] std::string name_with(std::string_view quant) const { return (name + ":").append(quant); }
};

// The best first.
std::span<const CatalogueModel> catalogue();

// The entry that a name means, with or without its ":quant" and in any letter case. Null if there is none.
const CatalogueModel* find_in_catalogue(std::string_view name);
// Its org/repo:quant.
std::optional<std::string> catalogue_hub_name(std::string_view name);

}  // namespace hone
