// The transforms as built-in functions of Python's. Through torch.ops, converting the arguments and
// dispatching take longer than all the rest of a small call.
#pragma once

#include <string_view>

namespace keel::c_api {

/// A new reference to `function(input, n or s, dim, norm)`, or null if none can be made.
///
/// It does what the operator of that name would. It returns None instead, having done nothing,
/// wherever PyTorch has to see the call or to convert an argument.
///
/// @throws InvalidArgument if there is no such transform.
void* make_builtin_transform(std::string_view name);

}  // namespace keel::c_api
