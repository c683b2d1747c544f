#include "echo/radix_tree.h"

#include <algorithm>
#include <utility>

namespace rlkit::echo {

RadixTree::Run RadixTree::slots(Integers tokens) const {
  const Walk found = walk(tokens);
  Run slots = slots_along(found.path);
  slots.resize(found.matched);
  return slots;
}

std::size_t RadixTree::insert(Integers tokens, Integers slots) {
  const auto [path, matched, unmatched] = walk(tokens);
  Id last = path.back();
  if (unmatched) split(last, unmatched);
  if (matched < tokens.size()) {
    const Id leaf = add(tokens.subspan(matched), slots.subspan(matched));
    nodes_[last].children[nodes_[leaf].tokens.front()] = leaf;
    size_ += tokens.size() - matched;
    last = leaf;
  }
  ++nodes_[last].ends;
  return matched;
}

std::optional<RadixTree::Run> RadixTree::remove(Integers tokens) {
  const auto [path, matched, unmatched] = walk(tokens);
  if (matched < tokens.size() || unmatched || !nodes_[path.back()].ends) return std::nullopt;
  --nodes_[path.back()].ends;
  std::size_t kept = path.size();
  for (; kept > 1; --kept) {
    const Node& node = nodes_[path[kept - 1]];
    if (node.ends || !node.children.empty()) break;
    nodes_[path[kept - 2]].children.erase(node.tokens.front());
  }
  const auto dropped = std::span(path).subspan(kept);
  Run freed = slots_along(dropped);
  for (const Id id : dropped) {
    nodes_[id] = {};
    unused_.push_back(id);
  }
  size_ -= freed.size();
  return freed;
}

RadixTree::Walk RadixTree::walk(Integers tokens) const {
  Walk found;
  while (!found.unmatched && found.matched < tokens.size()) {
    const auto& children = nodes_[found.path.back()].children;
    const auto child = children.find(tokens[found.matched]);
    if (child == children.end()) break;
    const Run& run = nodes_[child->second].tokens;
    const auto differs = std::ranges::mismatch(run, tokens.subspan(found.matched)).in1;
    found.path.push_back(child->second);
    found.matched += static_cast<std::size_t>(differs - run.begin());
    found.unmatched = static_cast<std::size_t>(run.end() - differs);
  }
  return found;
}

RadixTree::Run RadixTree::slots_along(std::span<const Id> path) const {
  Run slots;
  for (const Id id : path) {
    slots.insert(slots.end(), nodes_[id].slots.begin(), nodes_[id].slots.end());
  }
  return slots;
}

RadixTree::Id RadixTree::add(Integers tokens, Integers slots) {
  Node node{{tokens.begin(), tokens.end()}, {slots.begin(), slots.end()}, {}, 0};
  if (unused_.empty()) {
    nodes_.push_back(std::move(node));
    return nodes_.size() - 1;
  }
  const Id id = unused_.back();
  unused_.pop_back();
  nodes_[id] = std::move(node);
  return id;
}

// Moves the end of a node's run, and all that follows it, into a new child.
void RadixTree::split(Id id, std::size_t tail_length) {
  const Id tail_id = add(Integers(nodes_[id].tokens).last(tail_length),
                         Integers(nodes_[id].slots).last(tail_length));
  Node &head = nodes_[id], &tail = nodes_[tail_id];
  for (Run* run : {&head.tokens, &head.slots}) {
    run->resize(run->size() - tail_length);
    run->shrink_to_fit();
  }
  tail.ends = std::exchange(head.ends, 0);
  tail.children.swap(head.children);
  head.children[tail.tokens.front()] = tail_id;
}

}  // namespace rlkit::echo
