#include "replay/ring.h"

#include <cstring>

namespace rlkit::replay {

Ring::Ring(const Layout& layout, std::int64_t capacity, std::int64_t resident)
    : layout_(layout), links_(capacity), records_(layout, resident) {
  require(resident <= capacity, "No more rows can be resident than the ring holds.");
  for (const Column& leaf : layout.obs) obs_bytes_ += leaf.bytes;
}

void Ring::add(const Rows& rows) {
  make_tails({rows.env, rows.count});
  for (std::size_t row = 0; row < rows.count; ++row) {
    const Serial last = tails_.serials[rows.env[row]];
    const bool continues = !rows.first[row] && links_.is_open(last) && follows_tail(rows, row);
    records_.append(rows.columns, row, last);
    set_tail(rows, row);
    links_.append({.next = 0,
                   .previous = continues ? static_cast<std::int32_t>(links_.added() - last) : 0,
                   .env = static_cast<std::int32_t>(rows.env[row]),
                   .reward = rows.reward[row],
                   .terminated = rows.terminated[row] != 0,
                   .truncated = rows.truncated[row] != 0,
                   .first = rows.first[row] != 0});
  }
}

void Ring::make_tails(std::span<const std::int64_t> envs) {
  std::int64_t count = std::ssize(tails_.serials);
  for (std::int64_t env : envs) {
    if (env < 0 || env >= kMaxEnvs) {
      throw Error("Envs are numbered from 0 to " + std::to_string(kMaxEnvs - 1) + ", not " +
                  std::to_string(env) + ".");
    }
    count = std::max(count, env + 1);
  }
  tails_.obs.resize(count * obs_bytes_);
  tails_.serials.resize(count, -1);
}

bool Ring::follows_tail(const Rows& rows, std::size_t row) const {
  const std::byte* seen = &tails_.obs[rows.env[row] * obs_bytes_];
  for (std::size_t leaf = 0; leaf < layout_.obs.size(); ++leaf) {
    const std::size_t bytes = layout_.obs[leaf].bytes;
    if (std::memcmp(seen, rows.columns[leaf] + row * bytes, bytes) != 0) return false;
    seen += bytes;
  }
  return true;
}

void Ring::set_tail(const Rows& rows, std::size_t row) {
  tails_.serials[rows.env[row]] = links_.added();
  std::byte* seen = &tails_.obs[rows.env[row] * obs_bytes_];
  for (std::size_t leaf = 0; leaf < layout_.obs.size(); ++leaf) {
    const std::size_t bytes = layout_.obs[leaf].bytes;
    std::memcpy(seen, rows.columns[layout_.split() + leaf] + row * bytes, bytes);
    seen += bytes;
  }
}

void Ring::draw(std::span<const double> fractions, Serial* serials) const {
  check_fractions(fractions);
  require(links_.size() > 0, "There are no rows to draw from.");
  for (double fraction : fractions) *serials++ = links_.oldest() + part_at(fraction, links_.size());
}

void Ring::gather(std::span<const Serial> serials, std::int64_t n_step, double gamma,
                  Targets columns, float* reward, float* discount, Serial* last) const {
  check_serials(serials, links_.oldest(), links_.added());
  links_.follow(serials, n_step, gamma, reward, discount, last);
  records_.gather(serials, {last, serials.size()}, columns);
}

void Ring::trim(Serial oldest, Serial resident) {
  const Serial limit = links_.added() == 0 ? kMaxSerial : links_.added();
  require(oldest <= resident && resident <= limit && (links_.added() > 0 || oldest == resident),
          "The ring cannot be trimmed to those rows.");
  links_.drop_before(oldest);
  records_.drop_before(resident);
}

void Ring::restore(std::span<const Link> links, Sources columns) {
  for (std::size_t row = 0; row < links.size(); ++row) {
    Link link = links[row];
    link.next = 0;
    require(link.previous >= 0 && link.previous <= std::min(links_.size(), links_.capacity() - 1),
            "A link points outside the rows held.");
    const std::int64_t env = link.env;
    make_tails({&env, 1});
    if (columns.empty()) {
      records_.drop_before(links_.added() + 1);
    } else {
      records_.append(columns, row, tails_.serials[env]);
    }
    tails_.serials[env] = links_.added();
    links_.append(link);
  }
}

void Ring::restore_tails(Tails tails) {
  require(tails.obs.size() == tails.serials.size() * obs_bytes_, "The tails do not fit the ring.");
  check_serials(tails.serials, -1, links_.added());
  tails_ = std::move(tails);
}

}  // namespace rlkit::replay
