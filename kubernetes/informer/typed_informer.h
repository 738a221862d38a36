#ifndef KUBERNETES_INFORMER_TYPED_INFORMER_H_
#define KUBERNETES_INFORMER_TYPED_INFORMER_H_

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "kubernetes/api/object.h"
#include "kubernetes/client/client.h"
#include "kubernetes/informer/informer.h"
#include "manifest/json/json.h"

namespace mutant::kube {

// An Informer whose transform and accessors have the same type T, which derives
// from Object.
template <typename T>
class TypedInformer : public Informer {
 public:
  using Pointer = std::shared_ptr<const T>;

  // The functions are those of Informer::Callbacks.
  TypedInformer(
      Client& client, ResourceSelector selector,
      std::function<T(const Json&)> transform,
      std::function<void(const T* old_object, const T* new_object)> on_change,
      std::function<void()> on_state_change)
      : Informer(client, std::move(selector),
                 {.transform =
                      [transform = std::move(transform)](const Json& json) {
                        return std::make_shared<const T>(transform(json));
                      },
                  .on_change =
                      [on_change = std::move(on_change)](
                          const Object* old_object, const Object* new_object) {
                        on_change(static_cast<const T*>(old_object),
                                  static_cast<const T*>(new_object));
                      },
                  .on_state_change = std::move(on_state_change)}) {}

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method)
  // These only narrow the return types.
  Pointer Get(const std::string& ns, const std::string& name) const {
    return std::static_pointer_cast<const T>(Informer::Get(ns, name));
  }

  std::vector<Pointer> ListByIndex(const std::string& ns,
                                   const std::string& index) const {
    return DowncastObjects<T>(Informer::ListByIndex(ns, index));
  }

  Pointer AssumeUpdated(const Json& json) {
    return std::static_pointer_cast<const T>(Informer::AssumeUpdated(json));
  }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)
};

}  // namespace mutant::kube

#endif  // KUBERNETES_INFORMER_TYPED_INFORMER_H_
