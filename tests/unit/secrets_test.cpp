#include "pack/secrets.h"

#include <gtest/gtest.h>

#include "pack/launch.h"
#include "util/text.h"

namespace offramp {
namespace {

std::string stored(Facts settings) {
  Secrets secrets;
  secrets.learn(settings);
  return format_entry({secrets.removed_from(settings)});
}

std::string stored_command(const std::vector<std::string>& words) {
  Facts settings;
  add_command_line(words, settings);
  return stored(settings);
}

TEST(Secrets, GoByName) {
  for (const char* name : {"args.hf_token", "config.wandb.apiKey", "config.db.PASSWORD", "config.credentials.user",
                           "args.aws_secret_access_key", "config.api_keys.0", "args.pwd", "model.config.token"}) {
    EXPECT_FALSE(stored({{name, "hunter"}}).contains("hunter")) << name;
  }
  EXPECT_FALSE(stored({{"args.password", "1234"}}).contains("1234"));
}

TEST(Secrets, GoByValue) {
  for (const char* value : {"https://me:hunter@example.invalid/a", "https://example.invalid/a?sig=hunter",
                            "postgres://me:hun/ter@hunter@db/x", "me:hunter@example.invalid:repo",
                            "hf_hunter4567890abc", "a=1;password=hunter", R"({"token": "hunter"})", "Bearer hunter",
                            "[--api-key, hunter]", "hunter0123456789abcdef0123456789", "-----BEGIN KEY hunter"}) {
    EXPECT_FALSE(stored({{"args.extra", value}}).contains("hunter")) << value;
  }
}

TEST(Secrets, AreKnownUnderAnotherName) {
  EXPECT_FALSE(stored({{"args.password", "hunter"}, {"command.p", "hunter"}}).contains("hunter"));
  EXPECT_FALSE(stored({{"args.token", "hunter-two"}, {"args.line", "use hunter-two here"}}).contains("hunter"));
}

TEST(Secrets, LeaveCommandLines) {
  for (const std::vector<std::string>& words : std::vector<std::vector<std::string>>{{"--token=hunter"},
                                                                                     {"--password", "-hunter"},
                                                                                     {"db.password=hunter"},
                                                                                     {"--key", "hunter=="},
                                                                                     {"--opts", "WANDB.KEY", "hunter"},
                                                                                     {"API_KEY", "hunter"},
                                                                                     {"--env", "HF_TOKEN=hunter"}}) {
    EXPECT_FALSE(stored_command(words).contains("hunter")) << join(words, " ");
  }
}

TEST(Secrets, OrdinarySettingsStay) {
  const Facts settings = {{"args.max_tokens", "2048"},
                          {"args.pad_token", "<pad>"},
                          {"args.tokenizer", "gpt2"},
                          {"config.num_key_value_heads", "8"},
                          {"args.eos_token_id", "2"},
                          {"args.use_auth_token", "false"},
                          {"model.attention.key.type", "Linear"},
                          {"args.model", "meta-llama/Llama-3.1-8B-Instruct"},
                          {"args.seed", "123456789012"},
                          {"args.passes", "many"}};
  EXPECT_EQ(stored(settings), format_entry({settings}));
}

}  // namespace
}  // namespace offramp
