// The keywords of one call, checked and turned into what the C ABI takes.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "exit.hpp"
#include "view.hpp"

namespace srt::python {

using Extents = std::vector<std::int64_t>;

Extents extended(Extents shape, std::int64_t extent);

constexpr Dtypes kScoreDtypes{SAMPLING_RT_F32, SAMPLING_RT_F16, SAMPLING_RT_BF16};
constexpr Dtypes kRealDtypes{SAMPLING_RT_F32, SAMPLING_RT_F64};
constexpr Dtypes kParameterDtypes{SAMPLING_RT_F32, SAMPLING_RT_F64, SAMPLING_RT_F16,
                                  SAMPLING_RT_BF16};
constexpr Dtypes kIntegerDtypes{SAMPLING_RT_I32, SAMPLING_RT_I64};
constexpr Dtypes kBitsDtypes{SAMPLING_RT_I32, SAMPLING_RT_I64, kU64};
constexpr Dtypes kWordDtypes{SAMPLING_RT_I32, kU32};

/// How many axes an array of rows may have.
struct Layout {
  std::size_t fewest_axes;
  std::size_t most_axes;
  std::string_view description;
};

constexpr Layout kOneOrMany{1, 2, "one row, or rows x columns"};
constexpr Layout kMany{2, 2, "rows x columns"};
constexpr Layout kSteps{3, 3, "requests x steps x columns"};

/// Contiguous rows, with strides of their own.
struct Rows {
  void* data = nullptr;
  sampling_rt_dtype dtype = 0;
  std::int64_t count = 0;  ///< Along the axis before the columns.
  std::int64_t width = 0;
  std::int64_t stride = SAMPLING_RT_DENSE;
  std::int64_t outer_stride = SAMPLING_RT_DENSE;  ///< Along the first of three axes.
  Extents leading;                                ///< The shape without the columns.

  /// A single row serves all.
  [[nodiscard]] sampling_rt_lists as_lists(const char* name) const;
};

struct Output {
  void* data = nullptr;
  sampling_rt_dtype dtype = 0;
  std::int64_t row_stride = SAMPLING_RT_DENSE;
};

/// The keywords outlive this. One that is None, or absent, leaves its target as it is. Every
/// array must be on the device of the first, and is held for as long as this lives.
class Arguments {
 public:
  explicit Arguments(nb::handle keywords);
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;

  /// A GPU's ordinal, or SAMPLING_RT_DEVICE_CPU.
  [[nodiscard]] std::int32_t device() const { return device_; }

  [[nodiscard]] bool has(const char* name) const { return find(name) != nullptr; }
  [[nodiscard]] bool has_array(const char* name) const;  ///< Or anything else but a number.
  [[nodiscard]] std::optional<std::int64_t> integer(const char* name) const;
  [[nodiscard]] std::optional<float> real(const char* name) const;
  [[nodiscard]] std::optional<bool> flag(const char* name) const;
  [[nodiscard]] const char* text(const char* name) const;

  /// Refuses a keyword that nothing has asked for, and that would otherwise be ignored.
  void refuse_unread() const;

  [[nodiscard]] nb::object written() const { return views_.written(); }

  /// Lets these go unread.
  void excuse(std::initializer_list<const char*> names) const;

  /// The position of the keyword's text among `choices`, and 0 for None.
  [[nodiscard]] std::int32_t choice(const char* name,
                                    std::initializer_list<std::string_view> choices) const;

  Rows rows(const char* name, Dtypes dtypes, Layout layout = kOneOrMany, bool writable = false);

  /// Every axis before the last counts rows, which must be evenly spaced.
  Rows flat_rows(const char* name, Dtypes dtypes);

  /// A list for each of `count` rows, or one for all.
  sampling_rt_lists lists(const char* name, Dtypes dtypes, std::int64_t count,
                          Layout layout = kOneOrMany);

  /// An array of the shape `rows` x `width`, give or take axes of 1, whose rows may have gaps
  /// between them. Nothing is written unless it is `writable`.
  Output spaced(const char* name, Dtypes dtypes, const Extents& rows, std::int64_t width,
                bool writable = true);

  /// The same with no gaps.
  Output dense(const char* name, Dtypes dtypes, const Extents& shape, bool writable = true);

  std::uint32_t* status(const Extents& shape);

  /// An array with an element for each of `rows`, in that shape, as a list or as a column, or with
  /// one element for all.
  sampling_rt_array per_row(const char* name, Dtypes dtypes, std::span<const std::int64_t> rows);
  static sampling_rt_array per_row(const char* name, const View& view,
                                   std::span<const std::int64_t> rows);

  /// An unsigned dtype shows as its signed twin.
  View array(const char* name, Dtypes dtypes, bool writable = false);

  /// Each takes a number, or an array as `per_row` does. A seed or a position may be unsigned.
  void parameter(const char* name, std::int64_t rows, float& scalar, sampling_rt_array& array);
  void parameter(const char* name, std::int64_t rows, std::int64_t& scalar,
                 sampling_rt_array& array);
  void parameter(const char* name, std::int64_t rows, std::uint64_t& scalar,
                 sampling_rt_array& array);

 private:
  struct Given {
    Given(std::string_view keyword, nb::handle object, const Given* chained)
        : name(keyword), value(object), next(chained) {}

    std::string_view name;
    nb::handle value;
    const Given* next;
    mutable const char* asked_as = nullptr;  ///< The address of the name that last found it.
    mutable std::optional<View> view;
  };

  /// A call asks for a hundred names, so they are chained by their first two letters.
  static std::size_t chain_of(const char* name) {
    return (static_cast<unsigned char>(name[0]) * 9U + static_cast<unsigned char>(name[1])) % 64;
  }

  [[nodiscard]] const Given* find(const char* name) const {
    const Given* first = chains_[chain_of(name)];
    return first == nullptr ? nullptr : find(name, first);
  }
  static const Given* find(const char* name, const Given* first);

  /// Invalid if it is not given.
  [[nodiscard]] nb::handle value_of(const char* name) const {
    const Given* given = find(name);
    return given == nullptr ? nb::handle() : given->value;
  }

  std::vector<Given> given_;
  std::array<const Given*, 64> chains_{};
  Views views_;
  const char* first_name_ = nullptr;
  std::int32_t device_ = SAMPLING_RT_DEVICE_CPU;
  SleepsIfEnded sleeps_;
};

/// A Python integer from -2^63 to 2^64 - 1, in two's complement.
std::uint64_t bits_from(const char* name, nb::handle value);

}  // namespace srt::python
