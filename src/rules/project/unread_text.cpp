#include "rules/project/check.h"
#include "util/text.h"

namespace offramp {
namespace {

const Rule kUnreadText({
    .id = "unread-text",
    .title = "Text that mentions CUDA and was not checked",
    .reason = "Code inside another language, and a config that does not parse, are copied as they are.",
    .example = "# run.sh\npython -c 'import torch; print(torch.cuda.device_count())'\n",
    .source = "offramp",
});

const FileRule kCheckUnreadText([](FileCheck& file) {
  for (const Outline::Unread& unread : file.outline.unread) {
    const std::string text = lower(unread.text);
    const size_t mention = std::min({text.find("cuda"), text.find("nccl"), text.find("nvidia")});
    if (mention == std::string::npos) continue;
    const std::string_view place = unread.text.substr(unread.syntax_error.value_or(mention));
    file.report(kUnreadText, Level::Review, file.offset(place), unread.what + " mentions CUDA and was not checked",
                unread.syntax_error ? "Mend the syntax and run again, or port the file by hand."
                                    : "Move it to a file of its own and run again, or port it by hand.");
  }
});

}  // namespace
}  // namespace offramp
