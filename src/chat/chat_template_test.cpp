#include "chat/chat_template.h"

#include <gmock/gmock.h>

#include <string>
#include <thread>
#include <vector>

#include "base/error.h"
#include "formats/checkpoint.h"

namespace idem {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Chat = std::vector<ChatMessage>;

ChatTemplate turns(const std::string& content = "m.content") {
  return {"{{ bos_token }}{% for m in messages %}{{ '<' + m.role + '>' + " + content +
              " + eos_token }}{% endfor %}{{ '<assistant>' if add_generation_prompt }}",
          "^", "$"};
}

std::string text_of(const ChatTemplate& chat, const Chat& messages, ChatEnding ending) {
  return chat.render(messages, {.ending = ending}).prompt.text;
}

TEST(ChatTemplate, StopsWhereItIsAsked) {
  const Chat chat{{"user", "Hi"}, {"assistant", "Well, "}};
  EXPECT_EQ(text_of(turns(), chat, ChatEnding::kNewTurn),
            "^<user>Hi$<assistant>Well, $<assistant>");
  EXPECT_EQ(text_of(turns(), chat, ChatEnding::kClosed), "^<user>Hi$<assistant>Well, $");
  EXPECT_EQ(text_of(turns(), chat, ChatEnding::kContinue), "^<user>Hi$<assistant>Well, ");
  EXPECT_EQ(text_of(turns("m.content|trim"), chat, ChatEnding::kContinue),
            "^<user>Hi$<assistant>Well,");
}

TEST(ChatTemplate, ContinuesOnlyAFinalAssistantMessageByDefault) {
  EXPECT_EQ(natural_ending(Chat{{"user", "a"}, {"assistant", "b"}}), ChatEnding::kContinue);
  EXPECT_EQ(natural_ending(Chat{{"assistant", "b"}, {"user", "a"}}), ChatEnding::kNewTurn);
  EXPECT_EQ(natural_ending(Chat{}), ChatEnding::kNewTurn);
}

TEST(ChatTemplate, AUsersTextCannotMoveTheCut) {
  const Chat chat{{"user", "CONTINUE_FINAL_MESSAGE_TAG "}, {"assistant", "a"}};
  EXPECT_EQ(text_of(turns(), chat, ChatEnding::kContinue),
            "^<user>CONTINUE_FINAL_MESSAGE_TAG $<assistant>a");
  EXPECT_THAT([&] { text_of(turns("messages[0].content"), chat, ChatEnding::kContinue); },
              ThrowsMessage<Error>(HasSubstr("cannot be continued")));
}

TEST(ChatTemplate, MarksContentAndUnusualRolesAsLiteral) {
  const PromptText prompt = turns().render(Chat{{"user", "$"}, {"end", "\xFF"}}).prompt;
  EXPECT_EQ(prompt.text, "^<user>$$<end>\xEF\xBF\xBD$<assistant>");
  EXPECT_THAT(prompt.literal, ElementsAre(ByteRange{7, 8}, ByteRange{10, 13}, ByteRange{14, 17}));
}

TEST(ChatTemplate, ReportsTheDateOnlyIfItWasRead) {
  const ChatTemplate dated(
      "{{ strftime_now('%a %d %b %Y %H:%M') if messages else strftime_now "
      "is defined }}",
      "", "");
  const Chat chat{{"user", "Hi"}};
  const ChatPrompt leap = dated.render(chat, {.date = "2024-02-29"});
  EXPECT_EQ(leap.prompt.text, "Thu 29 Feb 2024 00:00");
  EXPECT_EQ(leap.date, "2024-02-29");
  EXPECT_EQ(dated.render({}, {.date = "2024-02-29"}).date, std::nullopt);

  const ChatPrompt now = dated.render(chat);
  EXPECT_EQ(dated.render(chat, {.date = now.date.value()}).prompt.text, now.prompt.text);
}

TEST(ChatTemplate, RefusesAMalformedDate) {
  for (const char* date : {"2023-02-29", "2024-2-3", "2024-01-01T10:00", "01/02/2024", "today"}) {
    EXPECT_THAT([&] { turns().render({}, {.date = date}); }, ThrowsMessage<Error>(HasSubstr(date)));
  }
}

TEST(ChatTemplate, RendersAVeryLongChatAndRefusesOneBeyondTheBound) {
  const Chat chat(50'000, {"user", std::string(100, 'a')});
  EXPECT_EQ(turns().render(chat).prompt.literal.size(), chat.size());
  EXPECT_THAT([] { turns().render(Chat{{"user", std::string((16 << 20) + 1, 'a')}}); },
              ThrowsMessage<Error>(HasSubstr("the chat is too long")));
}

TEST(ChatTemplate, ThreadsShareOne) {
  const ChatTemplate shared = turns();
  std::vector<std::jthread> threads;
  for (const std::string name : {"a", "b", "c"}) {
    threads.emplace_back([&shared, name] {
      for (int i = 0; i < 200; ++i) {
        EXPECT_EQ(text_of(shared, {{"user", name}}, ChatEnding::kClosed), "^<user>" + name + "$");
      }
    });
  }
}

TEST(ChatTemplate, ComesFromGgufMetadata) {
  Settings settings;
  EXPECT_EQ(ChatTemplate::find_source(Checkpoint(settings, {})), std::nullopt);
  settings.set("tokenizer.chat_template", std::string("{{ 1 }}"));
  EXPECT_EQ(ChatTemplate::find_source(Checkpoint(settings, {})), "{{ 1 }}");
}

}  // namespace
}  // namespace idem
