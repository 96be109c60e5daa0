//! The screen of `/nightshift morning` and `/nightshift queue`: what it shows, and what each key does.

use std::time::Duration;

use anyhow::{Context, ensure};
use protocol::{Board, BoardKey, Event, Tone};

use super::decide::{Controls, Decider};
use super::items::{self, Item, Work};
use super::layout::{Layout, as_text};
use super::pages::pages;
use crate::request::{Exchange, Situation};

/// Until the pane has said how large it is.
const LIKELY_SIZE: (usize, usize) = (76, 20);
/// A task takes the screen away, so none begins this soon after a key.
const WHILE_LOOKING: Duration = Duration::from_mins(2);
/// The mod's words for a comment's end, the pane's, and a change of the task in hand.
const SUBMIT: &str = "Enter";
const CLOSED: &str = "Escape";
const RELOAD: &str = "Reload";

#[derive(Clone, Copy, PartialEq)]
enum Act {
    Next,
    Previous,
    Diff,
    Keep,
    KeepAll,
    Drop,
    SendBack,
    Resolve,
    TakeBack,
    Close,
    Up,
    Down,
    NextFile,
    PreviousFile,
    NextPage,
    PreviousPage,
    UndoFile,
    List,
}

const LIST_KEYS: &[(&str, &str, Act)] = &[
    ("n", "next", Act::Next),
    ("p", "previous", Act::Previous),
    ("d", "diff", Act::Diff),
    ("k", "keep", Act::Keep),
    ("a", "keep all that passed", Act::KeepAll),
    ("x", "drop", Act::Drop),
    ("s", "send back", Act::SendBack),
    ("r", "resolve", Act::Resolve),
    ("z", "take back", Act::TakeBack),
    ("q", "close", Act::Close),
];
const DIFF_KEYS: &[(&str, &str, Act)] = &[
    ("n", "next file", Act::NextFile),
    ("p", "previous", Act::PreviousFile),
    ("f", "page on", Act::NextPage),
    ("b", "page back", Act::PreviousPage),
    ("u", "undo file", Act::UndoFile),
    ("k", "keep", Act::Keep),
    ("x", "drop", Act::Drop),
    ("s", "send back", Act::SendBack),
    ("z", "take back", Act::TakeBack),
    ("q", "list", Act::List),
];
const QUEUE_KEYS: &[(&str, &str, Act)] = &[
    ("n", "next", Act::Next),
    ("p", "previous", Act::Previous),
    ("u", "move up", Act::Up),
    ("d", "move down", Act::Down),
    ("x", "remove", Act::Drop),
    ("z", "take back", Act::TakeBack),
    ("q", "close", Act::Close),
];

#[derive(Default)]
enum Page {
    #[default]
    List,
    Queue,
    Diff {
        file: usize,
        page: usize,
        diff: String,
    },
    Comment,
}

#[derive(Default)]
pub(crate) struct Screen(tokio::sync::Mutex<Option<State>>);

#[derive(Default)]
struct State {
    page: Page,
    items: Vec<Item>,
    chosen: usize,
    /// What the last key has done.
    message: Option<(String, Tone)>,
}

impl Screen {
    pub(crate) async fn open_morning(&self, exchange: &Exchange) -> anyhow::Result<String> {
        let commands = "keep <id>, keep all, drop <id> [path], continue <id> <comment>, result <id>, back";
        self.open(
            exchange,
            Page::List,
            "Nothing waits for you. /nightshift queue <task> adds work for a night.",
            commands,
        )
        .await
    }

    pub(crate) async fn open_queue(&self, exchange: &Exchange) -> anyhow::Result<String> {
        let commands = "move <id> <place>, drop <id>, back, bedtime";
        self.open(exchange, Page::Queue, "The list is empty. /nightshift queue <task> adds to it.", commands).await
    }

    async fn open(&self, exchange: &Exchange, page: Page, if_empty: &str, commands: &str) -> anyhow::Result<String> {
        let mut state = State { page, ..State::default() };
        state.load(exchange).await?;
        if state.items.is_empty() {
            return Ok(if_empty.to_owned());
        }
        let commands = format!("As commands: /nightshift {commands}");
        if !exchange.scene.attended {
            return Ok(format!("{}\n{commands}", as_text(&state.items)));
        }
        exchange.reply.send(Event::Board { board: Some(state.draw(LIKELY_SIZE)), opens: true }).await;
        *self.0.lock().await = Some(state);
        Ok(commands)
    }

    /// `text` is that of the field for a comment.
    pub(crate) async fn press(
        &self,
        controls: &Controls<'_>,
        exchange: &Exchange,
        key: Option<&str>,
        text: &str,
        size: (usize, usize),
    ) -> anyhow::Result<()> {
        let mut open = self.0.lock().await;
        if key == Some(CLOSED) {
            *open = None;
            controls.night.put_list_off(Duration::ZERO);
            return Ok(());
        }
        // A helper that has been restarted does not know what was on the screen, and must not act on a guess.
        let key = key.filter(|_| open.is_some()).unwrap_or(if open.is_some() { "" } else { RELOAD });
        let state = open.get_or_insert_default();
        let act = state.keys().iter().find(|(bound, ..)| *bound == key).map(|(.., act)| *act);
        if key == SUBMIT || act.is_some_and(Act::decides) {
            exchange.known()?;
        }
        if act.is_some() {
            controls.night.put_list_off(WHILE_LOOKING);
        }
        let decider = Decider { controls: *controls, situation: exchange, delay: WHILE_LOOKING };
        let outcome = match act {
            Some(Act::Close) => {
                *open = None;
                controls.night.put_list_off(Duration::ZERO);
                exchange.reply.send(Event::Board { board: None, opens: false }).await;
                return Ok(());
            }
            Some(act) if act.decides() => state.decide(&decider, act).await.map(Some),
            Some(act) => state.go(exchange, act).await.map(|()| None),
            None if key == SUBMIT => state.send_back(&decider, text.trim()).await,
            None => Ok(None),
        };
        if act.is_some() || key == SUBMIT {
            state.message = match outcome {
                Ok(text) => text.map(|text| (text, Tone::Good)),
                Err(error) => Some((format!("{error:#}"), Tone::Bad)),
            };
        }
        if act.is_some_and(Act::decides) || [SUBMIT, RELOAD].contains(&key) {
            state.load(exchange).await?;
        }
        exchange.reply.send(Event::Board { board: Some(state.draw(size)), opens: false }).await;
        Ok(())
    }
}

impl Act {
    fn decides(self) -> bool {
        use Act::{Down, Drop, Keep, KeepAll, Resolve, TakeBack, UndoFile, Up};
        matches!(self, Keep | KeepAll | Drop | Resolve | TakeBack | Up | Down | UndoFile)
    }
}

impl State {
    fn keys(&self) -> &'static [(&'static str, &'static str, Act)] {
        match self.page {
            Page::List => LIST_KEYS,
            Page::Queue => QUEUE_KEYS,
            Page::Diff { .. } => DIFF_KEYS,
            Page::Comment => &[],
        }
    }

    fn item(&self) -> anyhow::Result<&Item> {
        self.items.get(self.chosen).context("The list is empty.")
    }

    /// The same one stays chosen, wherever it now stands.
    async fn load(&mut self, situation: &Situation) -> anyhow::Result<()> {
        let name = self.items.get(self.chosen).map(|item| item.name.clone());
        if matches!(self.page, Page::Queue) {
            self.items = items::of_jobs(situation).await;
            self.items.retain(|item| matches!(&item.work, Work::Job(job) if job.is_waiting()));
        } else {
            self.items = items::all(situation).await?;
        }
        let place = self.items.iter().position(|item| Some(&item.name) == name.as_ref());
        self.chosen = place.unwrap_or(self.chosen).min(self.items.len().saturating_sub(1));
        if place.is_none() && !matches!(self.page, Page::Queue) {
            self.page = Page::List;
        }
        Ok(())
    }

    async fn go(&mut self, situation: &Situation, act: Act) -> anyhow::Result<()> {
        match (act, &mut self.page) {
            (Act::Next, _) => self.chosen = (self.chosen + 1).min(self.items.len().saturating_sub(1)),
            (Act::Previous, _) => self.chosen = self.chosen.saturating_sub(1),
            (Act::SendBack, _) => self.page = Page::Comment,
            (Act::Diff, _) => self.show_file(situation, 0).await?,
            (Act::NextFile, &mut Page::Diff { file, .. }) => self.show_file(situation, file + 1).await?,
            (Act::PreviousFile, &mut Page::Diff { file, .. }) => {
                self.show_file(situation, file.saturating_sub(1)).await?;
            }
            (Act::NextPage, Page::Diff { page, .. }) => *page += 1,
            (Act::PreviousPage, Page::Diff { page, .. }) => *page = page.saturating_sub(1),
            _ => self.page = Page::List,
        }
        Ok(())
    }

    async fn show_file(&mut self, situation: &Situation, file: usize) -> anyhow::Result<()> {
        let item = self.item()?;
        ensure!(!item.files.is_empty(), "{} has changed no files.", item.name);
        let name = &item.files.get(file).context("That was its last file.")?.name;
        self.page = Page::Diff { file, page: 0, diff: item.diff_of(situation, name).await? };
        Ok(())
    }

    async fn decide(&mut self, decider: &Decider<'_>, act: Act) -> anyhow::Result<String> {
        match act {
            Act::TakeBack => return decider.take_back(None, false).await,
            Act::KeepAll => return decider.keep_all().await,
            _ => {}
        }
        // Another chat may have decided on it since it was drawn.
        let item = items::named(decider.situation, "keep", Some(&self.item()?.name)).await?;
        if let (Act::UndoFile, Page::Diff { file, .. }) = (act, &self.page) {
            let file = self.item()?.files.get(*file).context("That file is no longer among its changes.")?;
            return decider.drop(&item, vec![item.path_of(&file.name)], false).await;
        }
        if matches!(self.page, Page::Diff { .. }) {
            self.page = Page::List;
        }
        match act {
            Act::Keep => decider.keep(&item).await,
            Act::Resolve => decider.resolve(&item).await,
            Act::Up => decider.move_to(&item, self.chosen.saturating_sub(1)).await,
            Act::Down => decider.move_to(&item, self.chosen + 1).await,
            _ => decider.drop(&item, Vec::new(), false).await,
        }
    }

    async fn send_back(&mut self, decider: &Decider<'_>, comment: &str) -> anyhow::Result<Option<String>> {
        let was_asked = matches!(std::mem::take(&mut self.page), Page::Comment);
        if comment.is_empty() || !was_asked {
            return Ok(None);
        }
        let item = items::named(decider.situation, "continue", Some(&self.item()?.name)).await?;
        decider.send_back(&item, comment).await.map(Some)
    }

    fn draw(&mut self, size: (usize, usize)) -> Board {
        let key = |(key, label, _): &(&str, &str, Act)| BoardKey { key: (*key).to_owned(), label: (*label).to_owned() };
        let keys: Vec<_> = self.keys().iter().map(key).collect();
        let mut layout = Layout::new(size, &keys);
        match &self.message {
            Some((text, tone)) => layout.wrap(text, *tone, (layout.rows_left() / 2).max(1)),
            None => layout.add("", Tone::Plain),
        }
        let mut board = Board { title: "The morning".to_owned(), keys, lines: Vec::new(), diff: None, field: None };
        match (&mut self.page, self.items.get(self.chosen)) {
            (_, None) => layout.add("Nothing is left.", Tone::Quiet),
            (Page::List, _) => layout.list(&self.items, self.chosen, false),
            (Page::Queue, _) => {
                board.title = "The night's list".to_owned();
                layout.list(&self.items, self.chosen, true);
            }
            (Page::Comment, Some(item)) => {
                layout.add(&format!("Send back {}: {}", item.name, item.title), Tone::Plain);
                layout.wrap("Enter sends it. With no comment, Enter goes back to the list.", Tone::Quiet, 2);
                board.field = Some("Comment".to_owned());
            }
            (Page::Diff { file, page, diff }, Some(item)) => {
                let mut pages = pages(diff, layout.columns, layout.rows_left().saturating_sub(1).max(3));
                *page = (*page).min(pages.len().saturating_sub(1));
                let undone = if item.files.get(*file).is_some_and(|file| file.is_undone) { " (undone)" } else { "" };
                let place =
                    format!("file {}/{}, page {}/{}", *file + 1, item.files.len(), *page + 1, pages.len().max(1));
                let name = item.files.get(*file).map_or("", |file| &file.name);
                layout.add(&format!("{} {place}{undone}: {name}", item.name), Tone::Plain);
                if pages.is_empty() {
                    layout.wrap("No lines to show: it is empty, not text, too large or under a deny rule, or only its mode has changed.", Tone::Quiet, 3);
                } else {
                    board.diff = Some(pages.swap_remove(*page));
                }
            }
        }
        Board { lines: layout.lines, ..board }
    }
}
