//! Images from Codex, and images and files to it.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use testkit::{Expect, Login, Options, Value, json};

use crate::{ENGINES, engine, limited, oldest, world, world_with};

fn draw() -> Value {
    json!({"image": "a heron"})
}

fn png(width: u32, height: u32) -> Vec<u8> {
    let mut png = Cursor::new(Vec::new());
    image::GrayImage::new(width, height).write_to(&mut png, image::ImageFormat::Png).unwrap();
    png.into_inner()
}

#[test]
fn an_image_shows_as_a_card_on_both_engines_and_through_claude() {
    for engine_name in ENGINES {
        let world = world();
        world.settings(&engine(engine_name));
        let terminal = world.terminal(160, &[]);
        world.codex.script(json!([draw(), {"text": "Drawn."}]));
        terminal.type_line("/codex $imagegen a heron");
        terminal.wait_for("Drawn.");
        terminal.wait_for_all(&["256 × 192", "▀▀▀▀▀▀", "/generated_images/"]).lacks("made no image");

        world.codex.set_image(png(300, 100));
        world.codex.script(json!([draw()]));
        world.claude.script(json!([{"tool": ["mcp__nightshift__codex", {"brief": "$imagegen a banner"}]}]));
        terminal.type_line("Make a banner");
        terminal.wait_for("Claude here.");
        terminal.wait_for("300 × 100");
        world.claude.saw().has("Image saved to /");
    }
}

#[test]
fn a_damaged_enormous_or_failed_image_gets_a_clear_message() {
    let world = world();
    let terminal = world.terminal(160, &[]);
    let ask = |expected: &str| {
        world.codex.script(json!([draw()]));
        terminal.type_line("/codex $imagegen a heron");
        terminal.wait_for(expected);
        terminal.wait_until_gone("esc to interrupt");
    };
    world.codex.set_image(&png(64, 64)[..60]);
    ask("the file is damaged");
    world.codex.set_image(png(9_000, 2));
    ask("larger than 8192 pixels a side");
    world.codex.route("/images/generations", 429, json!({}));
    ask("OpenAI did not generate the image");
    terminal.type_line("/nightshift engine exec");
    terminal.wait_for("now exec");
    ask("Codex made no image");
}

#[test]
fn a_login_without_image_generation_is_told_so() {
    let world = world_with(Options { login: Login::ApiKey, ..Options::default() });
    world.chat().ask_codex("$imagegen a heron").has("only with a ChatGPT login");
    assert!(world.codex.requests().is_empty());
}

#[test]
fn an_attached_image_reaches_codex_on_both_engines() {
    for engine_name in ENGINES {
        let world = limited(&engine(engine_name));
        let source = json!({"type": "base64", "media_type": "image/png", "data": BASE64_STANDARD.encode(png(32, 32))});
        let mut chat = world.chat();
        chat.send_content(json!([{"type": "image", "source": source}, {"type": "text", "text": "What is this?"}]));
        chat.answer();
        world.codex.saw().has("input_image").has("What is this?");
    }
}

#[test]
fn pasted_images_and_mentions_reach_codex_in_a_takeover_and_through_the_command() {
    for world in [world(), oldest()] {
        world.claude.exhaust(3_600, "five_hour");
        world.write("a.png", png(32, 32));
        let terminal = world.terminal(120, &[]);
        for (n, (start, word)) in [("", "OTTER"), ("/codex ", "BADGER")].into_iter().enumerate() {
            world.write(format!("notes{n}.txt"), word);
            world.codex.script(json!([{"text": format!("Seen {n}.")}]));
            terminal.type_text(&format!("{start}See @notes{n}.txt and "));
            terminal.paste(world.project.join("a.png").to_str().unwrap());
            terminal.wait_for(&format!("[Image #{}]", n + 1));
            terminal.type_line(" please");
            terminal.wait_for(&format!("Seen {n}."));
            assert_eq!(world.codex.saw().matches(word).count(), 1);
            assert_eq!(world.codex.saw().matches("data:image/png;base64,i").count(), n + 1);
        }
    }
}
