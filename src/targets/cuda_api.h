// What each target makes of a CUDA name: data/<vendor>/cuda-api.tsv, and after it data/torch/cuda-api.tsv.
#pragma once

#include <functional>

#include "targets/target.h"

namespace offramp {

// Says whether a condition of the `when` column holds at the place of use. Versions, chips and modes never get here.
using UseTest = std::function<bool(std::string_view condition)>;

// The first row for `api` whose conditions hold, or null. For portable, that is a row of PyTorch's neutral names.
const Row* find_cuda_api(const Target& target, std::string_view api, const UseTest& holds);

// Whether any table has a row for `api`. Quick, for use on every name.
bool is_listed_cuda_api(std::string_view api);

// Whether any table has a row for the member `.name` of any object. Quicker still.
bool is_listed_cuda_member(std::string_view name);

// Whether a star import of its module gives `api`, as far as the tables know.
bool is_known_torch_name(std::string_view api);

// As find_cuda_api, in any table that has a `when` column.
const Row* find_row(const Table& rows, std::string_view key, const Target& target, const UseTest& holds);

// Whether data/quirks.tsv says that `target` has this quirk.
bool has_quirk(const Target& target, std::string_view quirk);

}  // namespace offramp
