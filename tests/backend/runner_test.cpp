#include <gmock/gmock.h>

#include "backend/cpu/expert_cache.h"
#include "backend/cpu/kernels/workbench.h"
#include "backend/cpu/load.h"
#include "backend/cpu/program.h"
#include "backend/made_up_model.h"
#include "backend/model_on_disk.h"
#include "backend/tiers.h"
#include "graph/lone_sequence.h"
#include "graph/reference_runner.h"
#include "plan/cost.h"
#include "scratch_folder.h"

namespace hone::cpu {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

// One sequence's state, in memory that starts as rubbish wherever that is allowed.
class Sequence {
 public:
  Sequence(const Runner& runner, int length, unsigned seed)
      : tokens_(length),
        memory_(length / kPageTokens + 1, runner.state_layout().page_bytes),
        recurrent_(1, runner.state_layout().recurrent_bytes) {
    std::mt19937 random(seed);
    for (Token& token : tokens_) token = static_cast<Token>(random() % MadeUpModel::kVocabulary);
    for (int page = 0; page <= length / kPageTokens; ++page) {
      std::fill_n(pages_.emplace_back(memory_.rows().at<std::byte>(page)), runner.state_layout().page_bytes,
                  std::byte{0xff});
    }
  }

  [[nodiscard]] int left() const { return static_cast<int>(tokens_.size()) - position_; }

  // The next token, `right` drafts that are right, and `wrong` more. The sequence moves on as if told so.
  Chunk draft(int right, int wrong) {
    Chunk chunk = next(1 + right);
    draft_.assign(chunk.tokens.begin(), chunk.tokens.end());
    draft_.resize(draft_.size() + std::min(wrong, left()), 7);
    chunk.tokens = draft_;
    chunk.outputs = static_cast<int>(draft_.size());
    chunk.drafted = chunk.outputs - 1;
    return chunk;
  }

  Chunk next(int count) {
    count = std::min(count, left());
    const int position = std::exchange(position_, position_ + count);
    return {std::span(tokens_).subspan(position, count), position, pages_, recurrent_.rows().at<std::byte>(0), 1};
  }

 private:
  std::vector<Token> tokens_;
  std::vector<Token> draft_;
  Table memory_;
  Table recurrent_;
  std::vector<std::byte*> pages_;
  int position_ = 0;
};

// The last logits of a sequence that is read in chunks of `size()`, beside another if `crowded`.
template <class Size>
std::vector<float> last_logits(Runner& runner, int length, Size size, bool crowded = false) {
  Sequence sequence(runner, length, 1);
  Sequence other(runner, 4 * length, 2);
  std::span<float> logits;
  while (sequence.left() > 0) {
    std::vector chunks{sequence.next(size())};
    if (crowded && other.left() > 0) chunks.insert(chunks.begin(), other.next(size()));
    logits = runner.run(chunks).back();
  }
  return {logits.begin(), logits.end()};
}

const Graph& graph() {
  static const MadeUpModel model;
  return model.graph;
}

EngineOptions options(int threads, CacheType cache = CacheType::q8, Tuning tuning = Tuning::off) {
  return {.threads = threads, .cache = cache, .tuning = tuning, .device = "cpu"};
}

TEST(Plan, FusesOperatorsAndGathersIndependentParts) {
  ThreadPool pool(2);
  const Program program(graph(), options(2), pool);
  const std::string text = program.explain();
  EXPECT_THAT(text, HasSubstr("rows 64 rms_norm(1e-06)[16] (x0 * (x1 * sigmoid(x1)))[64] to q8"));
  EXPECT_THAT(text, HasSubstr("rows 64 rms_norm(1e-06)[16] rope(16)[8] to f32"));
  EXPECT_THAT(text, HasSubstr("matmul Q8_0 64x64 gated to 3/3"));
  EXPECT_THAT(text, HasSubstr("matmul Q8_0 64x64, then (x0 + x1)[64]"));
  EXPECT_THAT(text, HasSubstr("rows 64 ((x0 * sigmoid(x1)) + x2)[1, 64] rms_norm"));
  const auto is_matmul = [](const Part& part) { return std::holds_alternative<part::Matmul>(part.what); };
  EXPECT_EQ(std::ranges::count_if(program.plan().launches[2].parts, is_matmul), 4);
}

TEST(Runner, IsCloseToTheReference) {
  ReferenceRunner reference(graph());
  const auto by_fifty = [] { return 50; };
  const std::vector<float> expected = last_logits(reference, 130, by_fifty);
  for (const Tier& tier : contrasting_tiers()) {
    RelativeError error;
    error.add(last_logits(*load_runner(graph(), options(2), {&tier, 1}), 130, by_fifty), expected);
    EXPECT_LT(error.value(), 0.04) << tier.name;
  }
}

TEST(Runner, TakesRowsFromItsCallerAndHandsAllOfThemOn) {
  constexpr int kRows = 100;
  Graph stage;
  const Value x = stage.add(op::Input{64});
  stage.add(op::KeepOutputs{}, {stage.add(op::add(), {x, x})});
  std::mt19937 random;
  const std::vector<float> rows = normal_floats(64 * kRows, random);
  const std::vector<Token> tokens(kRows, 5000);
  ReferenceRunner reference(stage, kRows, kRows);
  const auto compiled = load_runner(stage, options(2));
  for (Runner* runner : std::array<Runner*, 2>{&reference, compiled.get()}) {
    LoneSequence sequence(*runner);
    const auto out = sequence.feed(tokens, kRows, rows.data());
    for (int i = 0; i < 64 * kRows; ++i) ASSERT_EQ(out[i / 64][i % 64], 2 * rows[i]);
  }
}

#ifdef HONE_EMULATED
constexpr int kLong = 4 * abi::kPage + 6;
#else
constexpr int kLong = 2 * abi::kSegment + 70;  // past two segments of attention
#endif

TEST(Runner, ChunksBatchesAndThreadsChangeNoBit) {
  for (const CacheType cache : {CacheType::q8, CacheType::f16, CacheType::q4}) {
    const std::vector<float> whole = last_logits(*load_runner(graph(), options(1, cache)), kLong, [] { return 1024; });
    ASSERT_TRUE(std::isfinite(whole[0]));
    std::mt19937 random;
    const auto ragged = [&] { return 1 + static_cast<int>(random() % (random() % 2 == 0 ? 4 : 150)); };
    const auto runner = load_runner(graph(), options(2, cache));
    EXPECT_EQ(last_logits(*runner, kLong, ragged, true), whole);
    runner->rest();
    EXPECT_EQ(last_logits(*runner, kLong, [] { return 1; }), whole);
  }
}

TEST(Runner, DraftsChangeNoBit) {
  constexpr int kLength = 300;
  for (const CacheType cache : {CacheType::q8, CacheType::q4}) {
    const auto runner = load_runner(graph(), options(2, cache));
    std::vector<std::vector<float>> plain;
    for (Sequence sequence(*runner, kLength, 1); sequence.left() > 0;) {
      const std::span<float> logits = runner->run({{sequence.next(1)}})[0];
      plain.emplace_back(logits.begin(), logits.end());
    }

    std::mt19937 random;
    const auto few = [&] { return static_cast<int>(random() % 8); };
    Sequence sequence(*runner, kLength, 1);
    Sequence other(*runner, 9 * kLength, 2);
    while (sequence.left() > 0) {
      const std::array right{few(), std::min(few(), sequence.left() - 1)};
      const std::array chunks{other.draft(right[0], few()), sequence.draft(right[1], few())};
      const auto logits = runner->run(chunks).subspan(chunks[0].outputs);
      for (int i = 0; i <= right[1]; ++i) ASSERT_TRUE(std::ranges::equal(logits[i], plain[chunks[1].position + i]));
      runner->accept(right);
    }
  }
}

// A runner for `model` with too little memory for all of its experts.
std::unique_ptr<Runner> load_streamed(const ModelOnDisk& model) {
  const RunnerLimits whole = load_runner(model.graph, options(2))->limits();
  EngineOptions tight = options(2);
  tight.context = 512;
  tight.memory = whole.scratch_bytes + whole.weight_bytes / 2;
  return load_runner(model.graph, tight);
}

TEST(Streaming, ChangesNoBit) {
  const ModelOnDisk model;
  const auto streamed = load_streamed(model);
  const std::vector<float> expected = last_logits(*load_runner(model.graph, options(2)), 300, [] { return 300; });
  for (const int size : {1, 5, 300}) EXPECT_EQ(last_logits(*streamed, 300, [=] { return size; }, true), expected);
  const ExpertTraffic traffic = streamed->expert_traffic();
  EXPECT_GT(traffic.missed, 0);
  EXPECT_LT(traffic.missed, traffic.used);
}

TEST(Streaming, AShortReadFailsItsStepAndNoLaterOne) {
  const ModelOnDisk model;
  const auto streamed = load_streamed(model);
  const auto read = [&] { return last_logits(*streamed, 300, [] { return 300; }); };
  const std::vector<float> expected = read();
  const auto is_experts = [](const Node& node) { return std::holds_alternative<op::Moe>(node.op); };
  const std::filesystem::path& path =
      std::get<op::Moe>(std::ranges::find_if(model.graph.nodes(), is_experts)->op).up.pieces[0].file->path();
  const std::string contents = read_file(path);
  std::filesystem::resize_file(path, 100);
  EXPECT_THAT(read, ThrowsMessage<Error>(HasSubstr(path.string() + ": it ends early")));
  AppendFile(path).append(contents.substr(100));
  EXPECT_EQ(read(), expected);
}

// Serves `groups`, reading only when it must. Returns how many were read.
int serve(ExpertCache& cache, std::vector<int>& slots, const std::vector<abi::MatmulGroup>& groups) {
  cache.want(groups);
  cache.remember();
  int read = 0;
  for (auto next = groups.begin(); next != groups.end(); cache.end_wave()) {
    for (; !cache.wave_ready(); ++read) {
      const ExpertCache::Load load = cache.begin_load().value();
      slots[load.slot] = load.expert;
      cache.end_load(load, true);
    }
    std::vector<abi::MatmulGroup> wave;
    cache.take_wave(wave);
    for (const abi::MatmulGroup& group : wave) EXPECT_EQ(slots[group.matrix], next++->matrix);
  }
  return read;
}

TEST(Streaming, FavouritesKeepTheirSlotsAndAPromptReadsEachExpertOnce) {
  ExpertCache cache(64, 24);
  std::vector<int> slots(24);
  for (int token = 0; token < 400; ++token) {
    const int read = serve(cache, slots, {{token % 8, 0, 1}, {8 + token % 56, 1, 1}});
    EXPECT_LE(read, token < 100 ? 2 : 1);
  }
  std::vector<abi::MatmulGroup> all(64);
  for (int expert = 0; expert < 64; ++expert) all[expert] = {expert, expert, 1};
  EXPECT_LE(serve(cache, slots, all), 64 - 24 + 8);
}

TEST(Streaming, AReadThatAnEarlierStepBeganIsTriedAgain) {
  ExpertCache cache(4, 2);
  const std::vector<abi::MatmulGroup> groups{{3, 0, 1}};
  cache.want(groups);
  const ExpertCache::Load earlier = cache.begin_load().value();
  cache.want(groups);
  EXPECT_FALSE(cache.begin_load());
  cache.end_load(earlier, false);
  EXPECT_TRUE(cache.begin_load());
}

TEST(Runner, TuningChangesNoBit) {
  constexpr int kThreads = 3;  // keeps these results from other tests
  ThreadPool pool(kThreads);
  const Program program(graph(), options(kThreads), pool);
  const TuningResults results(tuning_identity(program.cache().compiler(), kThreads));
  for (const KernelUse& use : program.uses()) {
    TuningResult result{};
    for (const Workload workload : use.kernel->workloads())
      result.best[workload] = result.accepted[workload] = use.kernel->candidates(workload).front();
    results.write(*use.kernel, result);
  }
  const auto by_hundred = [] { return 100; };
  EXPECT_EQ(last_logits(*load_runner(graph(), options(kThreads, CacheType::q8, Tuning::stored)), 301, by_hundred),
            last_logits(*load_runner(graph(), options(2)), 301, by_hundred));
}

TEST(Runner, StepSettingsChangeNoBit) {
  const auto by_size = [size = 0]() mutable { return std::array{200, 1, 7, 100}[size++ % 4]; };
  const Choice other{.step = {.decode_threads = 2, .prefill_threads = 11, .chunk = 512, .fuse = 0}};
  EXPECT_EQ(last_logits(*load_runner(graph(), options(16), usable_tiers(), other), 400, by_size),
            last_logits(*load_runner(graph(), options(1)), 400, by_size));
}

TEST(Runner, CompactWeightsTakeTheirFileSizeAndChangeNoBit) {
  RandomGraph model;
  const Value x = model.matmul(model.matmul(model.embed(256), 512, Type::iq3_s), 256, Type::iq2_xs);
  model.matmul(model.graph.add(op::KeepOutputs{}, {x}), 128, Type::iq1_s);
  const auto compact = load_runner(model.graph, options(2), usable_tiers(), Choice{.step = {.expand = 0}});
  const auto expanded = load_runner(model.graph, options(2), usable_tiers(), Choice{});
  EXPECT_LT(compact->limits().weight_bytes, weight_bytes(model.graph) * 11 / 10);
  EXPECT_GT(expanded->limits().weight_bytes, weight_bytes(model.graph) * 12 / 10);
  for (const int size : {1, 70})
    EXPECT_EQ(last_logits(*compact, 70, [=] { return size; }), last_logits(*expanded, 70, [] { return 70; }));
}

// 48 rows have slots for 20 segments each.
TEST(Runner, AttentionInWavesChangesNoBit) {
  const auto runner = load_runner(graph(), options(2));
  const int length = 2 * kLong;
  const auto ending_with = [&](int last) {
    return last_logits(*runner, length, [left = length, last]() mutable {
      const int size = left > last ? std::min(1000, left - last) : last;
      return left -= size, size;
    });
  };
  EXPECT_EQ(ending_with(48), ending_with(100));
}

TEST(Runner, ATierThatFailsItsCheckGivesWayToTheNext) {
  Tier broken = usable_tiers()[0];
  broken.name = "broken";
  broken.flags.emplace_back("-D__builtin_sqrtf(x)=(x)");
  const std::array tiers{broken, usable_tiers()[0]};
  EXPECT_THAT(load_runner(graph(), options(2), tiers)->state_layout().arithmetic, testing::StartsWith(tiers[1].name));
}

TEST(Runner, RefusesWhatItCannotHold) {
  EXPECT_THAT([] { load_runner(graph(), {.memory = 1000}); }, ThrowsMessage<Error>(HasSubstr("--memory allows")));
  const auto runner = load_runner(graph(), options(2));
  Sequence sequence(*runner, 2000, 1);
  EXPECT_THAT([&] { runner->run({{sequence.next(2000)}}); }, ThrowsMessage<Error>(HasSubstr("past the limits")));
}

}  // namespace
}  // namespace hone::cpu
