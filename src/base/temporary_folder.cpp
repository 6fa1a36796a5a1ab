#include "base/temporary_folder.h"

#include "base/fail.h"
#include "base/files.h"

namespace hone {

namespace fs = std::filesystem;

TemporaryFolder::TemporaryFolder(fs::path parent) {
  std::error_code error;
  if (parent.empty()) parent = fs::temp_directory_path(error);
  if (error) fail("cannot find the temporary folder: {}; check TMPDIR, or TEMP on Windows", error.message());
  path_ = unique_name(parent / "hone", "");
  make_folders(path_);
  fs::permissions(path_, fs::perms::owner_all, error);  // a disk without permissions refuses
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace hone
