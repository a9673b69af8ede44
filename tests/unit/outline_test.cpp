#include "project/outline.h"

#include <gtest/gtest.h>

#include <random>

#include "rules/project/check.h"
#include "source/config.h"
#include "source/notebook.h"

namespace offramp {
namespace {

// Drops, repeats and inserts pieces, as a slip of the hand or a cut-off copy would.
std::string damaged(std::string text, std::mt19937& random) {
  constexpr std::string_view kMarks = "\"'\\\n\r =:,;#$(){}[]<>-!%&*@\xe9";
  for (auto slips = 1 + random() % 3; slips > 0 && !text.empty(); --slips) {
    const size_t at = random() % text.size();
    const auto kind = random() % 4;
    if (kind == 0) text.erase(at, 1 + random() % 8);
    if (kind == 1) text.insert(at, text.substr(random() % text.size(), random() % 16));
    if (kind == 2) text.insert(at, 1, kMarks[random() % kMarks.size()]);
    if (kind == 3) text.resize(at);
  }
  return text;
}

int damage_rounds() {
  const char* rounds = std::getenv("DAMAGE_ROUNDS");
  return rounds != nullptr ? std::stoi(rounds) : 150;
}

}  // namespace

TEST(Outline, DamagedFilesGiveEditsThatFit) {
  const std::vector<std::pair<FileKind, std::string>> samples = {
      {FileKind::Shell,
       "#SBATCH --gres gpu:1\nexport CUDA_VISIBLE_DEVICES=${G:-0}\nD=cuda; A=\"--backend nccl\"\n"
       "env NCCL_DEBUG=1 bash -c \"python a.py --device $D $CUDA_VISIBLE_DEVICES\"\nnvidia-smi\n"
       "python - <<E\ncuda\nE\npip install torch==2.1\nsbatch --export=ALL,NCCL_ALGO=1 --wrap='a.py device=cuda'"},
      {FileKind::Yaml,
       "defaults: [a: b]\ndevice: &a 'cuda:1'\nenv:\n  - CUDA_HOME=/x\n  - name: NCCL_ALGO\n"
       "run: |\n  python a.py --device cuda\nargs: [--backend, nccl]\n? [a]\n: ${oc.env:CUDA_X}\n"},
      {FileKind::Json, R"({"env": {"CUDA_VISIBLE_DEVICES": 0}, "a": [1e3, null, "\""], "device": "cuda"})"},
      {FileKind::Toml,
       "[project]\ndependencies = [\n \"torch>=2\", # é\n 'torchvision==1',\n]\n"
       "[tool.poetry.dependencies]\ntorch = {version = \"^2\"}\n[tool.a]\ndevice = '''cuda'''\n"},
      {FileKind::Requirements,
       "-i https://a/whl/cu1\ntorch[a]==2.1.0+cu1 ; a # b\ntorchvision<1\ngit+https://a/apex.git@1"},
      {FileKind::Makefile,
       "export CUDA_HOME := /x # a\nN=$(shell nvidia-smi)\na: D?=cuda\n\t@a.py \\\n --device cuda\n"},
      {FileKind::SetupCfg, "[options]\ninstall_requires =\n  torch>=2 # a\n[options.extras_require]\na: apex\n"},
      {FileKind::Python, "a = ['torch>=2', 'apex']\nsetup(install_requires=a + a, extras_require={'a': (b,), **c})\n"},
      {FileKind::Dockerfile,
       "FROM --a nvidia/cuda\nENV CUDA_HOME \\\n /x\nCMD [\"a.py\", \"--device\", \"cuda\"]\nRUN nvcc"},
  };
  std::mt19937 random(1);
  int edited = 0;
  for (int round = 0; round < damage_rounds(); ++round) {
    const CheckOptions options{.target = Target::choose({.to = std::array{"ascend", "gaudi", "portable"}[round % 3]})};
    const ProjectContext context{options.target};
    for (const auto& [kind, sample] : samples) {
      const std::string text = damaged(sample, random);
      SCOPED_TRACE(text);
      const Outline outline = outline_file(text, kind, kind == FileKind::Toml ? "pyproject.toml" : "file");
      FileCheck check("file", text, outline, context, options);
      check.run_rules();
      const std::string ported = apply_edits(text, check.take().edits);
      if (ported == text) continue;
      ++edited;
      if (is_config(kind)) {
        EXPECT_NO_THROW(read_config(ported, kind)) << ported;
      }
    }
  }
  EXPECT_GT(edited, damage_rounds() / 2);
}

TEST(Notebook, AnEditAnywhereKeepsItValid) {
  const std::string sample = R"json({"cells": [
    {"cell_type": "code", "source": ["%%time\n", "a = '\u00e9\ud83d\ude42'\n", "", "b = !ls \\\n", "c?"]},
    {"cell_type": "code", "source": "%%bash\nls"}, {"cell_type": "code", "source": ["%time f(\"\"\"\n", "%env A=1"]}]})json";
  std::mt19937 random(2);
  int read = 0;
  for (int round = 0; round < 4 * damage_rounds(); ++round) {
    const std::string text = round % 2 == 0 ? sample : damaged(sample, random);
    SCOPED_TRACE(text);
    std::optional<Notebook> notebook;
    try {
      notebook.emplace(text);
    } catch (const ConfigError&) {
      continue;
    }
    const std::string& code = notebook->code();
    ASSERT_EQ(notebook->python().size(), code.size());
    if (code.empty()) continue;
    ++read;
    const uint32_t at = random() % (code.size() + 1);
    const Notebook edited(apply_edits(text, notebook->file_edits({{at, at, "\"new\"\n"}}, text)));
    EXPECT_NE(edited.code().find("\"new\""), std::string::npos);
  }
  EXPECT_GE(read, 2 * damage_rounds());
}

}  // namespace offramp
