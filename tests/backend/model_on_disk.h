#pragma once

#include "backend/made_up_model.h"
#include "base/files.h"
#include "scratch_folder.h"

namespace hone {

// A made-up model of 40 experts, which lie in files.
struct ModelOnDisk {
  ModelOnDisk() {
    const MadeUpModel model(40);
    for (Node node : model.graph.nodes()) {
      if (auto* experts = std::get_if<op::Moe>(&node.op)) {
        for (Matrix* matrix : {&experts->gate, &experts->up, &experts->down}) {
          replace_file(folder / matrix->name, matrix->pieces[0].file->read(0, matrix->bytes()));
          matrix->pieces = {{std::make_shared<File>(folder / matrix->name)}};
        }
      }
      graph.add(node.op, node.inputs);
    }
  }

  ScratchFolder folder;
  Graph graph;
};

}  // namespace hone
