#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <typeinfo>

#include "ops/jit/kernel.h"

namespace keel {

/// Identifies a kernel of any operator, and can build it. It is cheap to make and to compare, since
/// every call does both, and only a miss in the plan cache builds.
///
/// An operator writes a plain struct that holds all that its kernel depends on, with:
///
///   using Params = ...;                            // The kernel's parameters.
///   std::string name() const;                      // Different for specs that are not equal.
///   Kernel build(std::size_t shared_bytes) const;  // For a GPU whose blocks may have that much.
///   bool operator==(const Spec&) const = default;
class KernelSpec {
 public:
  template <typename Spec>
  static KernelSpec of(const Spec& spec) {
    return KernelSpec(std::make_shared<const Holder<Spec>>(spec));
  }

  std::string name() const { return held_->name(); }
  Kernel build(std::size_t shared_bytes) const { return held_->build(shared_bytes); }
  bool operator==(const KernelSpec& other) const { return held_->equals(*other.held_); }

 private:
  struct Interface {
    virtual ~Interface() = default;
    virtual std::string name() const = 0;
    virtual Kernel build(std::size_t shared_bytes) const = 0;
    virtual bool equals(const Interface& other) const = 0;
  };

  template <typename Spec>
  struct Holder final : Interface {
    explicit Holder(Spec held) : spec(std::move(held)) {}

    std::string name() const override { return spec.name(); }
    Kernel build(std::size_t shared_bytes) const override { return spec.build(shared_bytes); }
    bool equals(const Interface& other) const override {
      return typeid(other) == typeid(Holder) && static_cast<const Holder&>(other).spec == spec;
    }

    const Spec spec;
  };

  explicit KernelSpec(std::shared_ptr<const Interface> held) : held_(std::move(held)) {}

  std::shared_ptr<const Interface> held_;
};

}  // namespace keel
