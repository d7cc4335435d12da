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
///   Kernel build(Target target) const;
///   bool operator==(const Spec&) const = default;
///   static constexpr bool kHasGeneralVariant = true;  // If `build` can make that too.
class KernelSpec {
 public:
  template <typename Spec>
  static KernelSpec of(const Spec& spec) {
    return KernelSpec(std::make_shared<const Holder<Spec>>(spec));
  }

  std::string name() const { return held_->name(); }
  Kernel build(Target target) const { return held_->build(target); }
  bool has_general_variant() const { return held_->has_general_variant(); }
  bool operator==(const KernelSpec& other) const {
    return held_ == other.held_ || held_->equals(*other.held_);
  }

 private:
  struct Interface {
    virtual ~Interface() = default;
    virtual std::string name() const = 0;
    virtual Kernel build(Target target) const = 0;
    virtual bool has_general_variant() const = 0;
    virtual bool equals(const Interface& other) const = 0;
  };

  template <typename Spec>
  struct Holder final : Interface {
    explicit Holder(Spec held) : spec(std::move(held)) {}

    std::string name() const override { return spec.name(); }
    Kernel build(Target target) const override { return spec.build(target); }
    bool has_general_variant() const override {
      return requires { Spec::kHasGeneralVariant; };
    }
    bool equals(const Interface& other) const override {
      return typeid(other) == typeid(Holder) && static_cast<const Holder&>(other).spec == spec;
    }

    const Spec spec;
  };

  explicit KernelSpec(std::shared_ptr<const Interface> held) : held_(std::move(held)) {}

  std::shared_ptr<const Interface> held_;
};

}  // namespace keel
