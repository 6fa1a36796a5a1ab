// Starts the namespace of link LINK of a chain, whose arguments start at FIRST_ARGUMENT. These hide the prelude's own.
#pragma once

FN int block_x() { return int(shared_word(kPlaceAt + 4)); }
FN void await_inputs() { await_link(LINK); }

#undef ARGUMENT
#define ARGUMENT(index) arguments.values[FIRST_ARGUMENT + index]
