#include "support/call.h"

#include <algorithm>
#include <cstring>
#include <string_view>

namespace {

constexpr size_t kGuardBytes = Device::kAlignment;
constexpr uint8_t kGuardValue = 0xc5;

size_t period_of(const Shape &shape) {
  size_t period = shape.data == Data::order_free ? 509 : 4093;
  return shape.data == Data::every_pattern ? shape.count : std::min(shape.count, period);
}

// Where the reference finds element `index` of a block.
size_t reference_index(const Origin &origin, size_t index) {
  return (static_cast<size_t>(origin.block) << 20) + index;
}

void repeat(uint8_t *to, size_t bytes, const std::vector<uint8_t> &period) {
  for (size_t at = 0; at < bytes; at += period.size()) {
    memcpy(to + at, period.data(), std::min(period.size(), bytes - at));
  }
}

}  // namespace

Shape Shape::placed(bool in_place_now) const {
  Shape shape = *this;
  shape.in_place = in_place_now;
  return shape;
}

Shape Shape::as(Collective collective_now, int root_now) const {
  Shape shape = *this;
  shape.collective = collective_now;
  shape.root = root_now;
  return shape;
}

Call::Call(Comm &comm, const Shape &shape) : comm_(comm), shape_(shape) {
  shape_.in_place =
      shape.collective == Collective::bcast || (shape.in_place && role().can_be_in_place());
  const Traits &traits = traits_of(shape.collective);
  size_t width = type_bytes(shape.type);
  auto room = [&](size_t shift, bool wide) {
    return Device::align(shift * width + blocks(wide) * bytes() + 2 * kGuardBytes);
  };
  size_t send_room = shape_.in_place ? 0 : room(shape.send_shift, traits.wide_input);
  size_t total = send_room + room(shape.receive_shift,
                                  traits.wide_output || (shape_.in_place && traits.wide_input));
  begin_ = comm.device().lease(total);
  end_ = begin_ + total;
  receive_ = begin_ + send_room + kGuardBytes + shape.receive_shift * width;
  send_ = shape_.in_place ? receive_ : begin_ + kGuardBytes + shape.send_shift * width;
  if (shape_.in_place && traits.wide_input != traits.wide_output) {
    (traits.wide_input ? receive_ : send_) += comm.rank() * bytes();
  }
  fill(comm.next_seed());
}

Call::Bytes Call::period_from(const Origin &origin) const {
  size_t width = type_bytes(shape_.type);
  Bytes period(period_of(shape_) * width);
  for (size_t i = 0; i < period_of(shape_); i++) {
    size_t index = reference_index(origin, i);
    uint64_t bits = origin.rank ? reference_input(problem_, *origin.rank, index)
                                : reference_output(problem_, index);
    memcpy(&period[i * width], &bits, width);
  }
  return period;
}

void Call::add_blocks() {
  const Traits &traits = traits_of(shape_.collective);
  for (int i = 0; i < blocks(traits.wide_input); i++) {
    Bytes input = period_from({comm_.rank(), i});
    blocks_[send_ + i * bytes()] = {bytes(), input, input, std::nullopt};
  }
  for (int i = 0; role().writes_output() && i < blocks(traits.wide_output); i++) {
    Block &block = blocks_[receive_ + i * bytes()];
    block.bytes = bytes();
    block.origin = role().origin_of(i);
    block.after = period_from(*block.origin);
    if (!block.before.empty()) continue;
    for (uint8_t byte : block.after) block.before.push_back(static_cast<uint8_t>(~byte));
  }
  if (shape_.scalar == ncclScalarDevice) {
    uint64_t bits = reference_scalar(problem_, comm_.rank());
    Bytes scalar(type_bytes(shape_.type));
    memcpy(scalar.data(), &bits, scalar.size());
    blocks_[begin_] = {scalar.size(), scalar, scalar, std::nullopt};
  }
}

void Call::fill(uint64_t seed) {
  // A graph keeps the value of a scalar from host memory.
  bool keeps_scalar = shape_.scalar == ncclScalarHostImmediate && problem_.scalar_seed;
  std::optional<uint64_t> scalar_seed = problem_.scalar_seed;
  if (shape_.scalar && !keeps_scalar) scalar_seed = seed;
  problem_ = {shape_.type, shape_.op, shape_.data, comm_.size(), seed, scalar_seed};
  blocks_.clear();
  add_blocks();
  Device &device = comm_.device();
  size_t at = begin_;
  for (const auto &[offset, block] : blocks_) {
    memset(device.mirror(at), kGuardValue, offset - at);
    repeat(device.mirror(offset), block.bytes, block.before);
    at = offset + block.bytes;
  }
  memset(device.mirror(at), kGuardValue, end_ - at);
  device.upload(begin_, end_ - begin_);
}

ncclResult_t Call::issue(int stream) const {
  bool no_input = shape_.null_if_unused && (!role().reads_input() || shape_.count == 0);
  bool no_output = shape_.null_if_unused && (!role().writes_output() || shape_.count == 0);
  Arguments arguments{no_input ? nullptr : send(),
                      no_output ? nullptr : receive(),
                      shape_.count,
                      shape_.type,
                      shape_.op,
                      comm_.handle(),
                      comm_.device().stream(stream),
                      shape_.config};
  if (!shape_.scalar) return call_library(role(), arguments);

  // As in PyTorch, the operator is gone before the call has run, and so is a host's scalar.
  uint64_t bits = reference_scalar(problem_, comm_.rank());
  void *scalar = &bits;
  if (shape_.scalar == ncclScalarDevice) scalar = comm_.device().memory(begin_);
  EXPECT_OK(
      ncclRedOpCreatePreMulSum(&arguments.op, scalar, shape_.type, *shape_.scalar, comm_.handle()));
  bits = ~bits;
  ncclResult_t result = call_library(role(), arguments);
  EXPECT_OK(ncclRedOpDestroy(arguments.op, comm_.handle()));
  return result;
}

void Call::expect_exact() {
  fetch();
  for (const auto &[offset, block] : blocks_) {
    if (block.origin) expect_repeats(offset, block, block.after, "output");
  }
}

void Call::expect_near() {
  fetch();
  if (!role().writes_output()) return;
  const uint8_t *output = comm_.device().mirror(receive_);
  for (size_t i = 0; i < shape_.count; i++) {
    size_t index = reference_index(role().origin_of(0), i % period_of(shape_));
    ASSERT_TRUE(reference_is_near(problem_, index, element(output, i)))
        << describe() << ": element " << i << " is 0x" << std::hex << element(output, i)
        << ", far from 0x" << reference_output(problem_, index);
  }
}

void Call::expect_not_run() {
  fetch();
  for (const auto &[offset, block] : blocks_) {
    if (block.origin) expect_repeats(offset, block, block.before, "untouched output");
  }
}

uint64_t Call::digest() const {
  const char *output = reinterpret_cast<const char *>(comm_.device().mirror(receive_));
  size_t length = blocks(traits_of(shape_.collective).wide_output) * bytes();
  return std::hash<std::string_view>()({output, length});
}

uint64_t Call::element(const uint8_t *elements, size_t index) const {
  uint64_t bits = 0;
  memcpy(&bits, elements + index * type_bytes(shape_.type), type_bytes(shape_.type));
  return bits;
}

// The copy follows the wait: queued behind a waiting kernel, it could hold up a peer's copies.
void Call::fetch() {
  SCOPED_TRACE(describe());
  comm_.finish();
  comm_.device().download(begin_, end_ - begin_);
  size_t at = begin_;
  for (const auto &[offset, block] : blocks_) {
    expect_guard(at, offset);
    if (!block.origin) expect_repeats(offset, block, block.before, "input");
    at = offset + block.bytes;
  }
  expect_guard(at, end_);
}

void Call::expect_guard(size_t begin, size_t end) const {
  const uint8_t *memory = comm_.device().mirror(0);
  const uint8_t *changed =
      std::find_if(memory + begin, memory + end, [](uint8_t byte) { return byte != kGuardValue; });
  EXPECT_TRUE(changed == memory + end)
      << "a guard was overwritten " << changed - (memory + receive_) << " bytes from the output";
}

void Call::expect_repeats(size_t offset, const Block &block, const Bytes &period,
                          const char *what) const {
  const uint8_t *actual = comm_.device().mirror(offset);
  for (size_t at = 0; at < block.bytes; at += period.size()) {
    size_t length = std::min(period.size(), block.bytes - at);
    if (memcmp(actual + at, period.data(), length) == 0) continue;
    size_t i = 0;
    while (element(actual + at, i) == element(period.data(), i)) i++;
    size_t buffer = block.origin ? receive_ : std::min(send_, offset);
    testing::Message message;
    message << describe() << ": " << what << " element "
            << (offset - buffer + at) / type_bytes(shape_.type) + i << std::hex << " is 0x"
            << element(actual + at, i) << ", not 0x" << element(period.data(), i) << "; it was 0x"
            << element(block.before.data(), i);
    for (int rank = 0; block.origin && rank < comm_.size(); rank++) {
      message << (rank == 0 ? ", inputs 0x" : " 0x")
              << reference_input(problem_, rank, reference_index(*block.origin, i));
    }
    FAIL() << message;
  }
}

std::string Call::describe() const {
  const Traits &traits = traits_of(shape_.collective);
  testing::Message text;
  text << "rank " << comm_.rank() << " of " << comm_.size() << ", " << traits.label
       << (shape_.config ? "Config" : "") << " of " << shape_.count << " "
       << type_label(shape_.type);
  if (traits.reduces) text << " " << op_label(shape_.op);
  if (shape_.scalar)
    text << (shape_.scalar == ncclScalarDevice ? ", device" : ", host") << " scalar";
  if (traits.has_root) text << ", root " << shape_.root;
  text << (shape_.in_place ? ", in place" : "") << (shape_.null_if_unused ? ", NULLs" : "")
       << ", shifts " << shape_.send_shift << " and " << shape_.receive_shift << ", seed "
       << problem_.seed;
  return text.GetString();
}

void check(Comm &comm, const Shape &shape) {
  Call call(comm, shape);
  EXPECT_OK(call.issue());
  call.expect_exact();
}

void check_in_sweep(Comm &comm, const Shape &shape) {
  auto one_in = static_cast<uint64_t>(number_in_env("TEST_SAMPLE", 1));
  if (one_in > 1 && scramble(comm.next_seed() * comm.size() + shape.count) % one_in != 0) return;
  check(comm, shape);
}

void check_types_and_ops(Comm &comm, size_t count, Data data, Collective collective) {
  for (ncclDataType_t type : all_types()) {
    for (ncclRedOp_t op : all_ops()) {
      if (op != ncclSum && !traits_of(collective).reduces) continue;
      uint64_t random = scramble(comm.next_seed());
      Shape shape{count, type, op, data, random % 2 == 0};
      check_in_sweep(comm, shape.as(collective, static_cast<int>(random / 2 % comm.size())));
    }
  }
}

Shape varied(Comm &comm, Shape shape) {
  static const ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
  uint64_t shared = scramble(comm.next_seed());
  uint64_t own = scramble(shared + comm.rank());
  shape.root = static_cast<int>((shared >> 8) % comm.size());
  shape.in_place = (shared & 1) != 0;
  shape.null_if_unused = (shared & 2) != 0;
  shape.config = (shared & 12) == 0 ? &config : nullptr;
  if ((shared & 16) != 0) {
    shape.send_shift = own % 16;
    shape.receive_shift = own / 16 % 16;
  }
  return shape;
}

Calls make_calls(Comms &comms, const Shape &shape) {
  Calls calls;
  for (Comm &comm : comms) calls.emplace_back(comm, shape);
  return calls;
}

void issue_all(const Calls &calls) {
  for (const Call &call : calls) EXPECT_OK(call.issue());
}

void expect_all_exact(Calls &calls) {
  for (Call &call : calls) call.expect_exact();
}

void check_in_group(Comms &comms, const Shape &shape) {
  Calls calls = make_calls(comms, shape);
  Device &current = comms.front().device();
  current.select();
  EXPECT_OK(ncclGroupStart());
  issue_all(calls);
  EXPECT_OK(ncclGroupEnd());
  EXPECT_TRUE(current.is_selected()) << "the group changed the caller's context";
  expect_all_exact(calls);
}
