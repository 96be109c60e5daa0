//! Carries out what the night's machine has decided. Slow work is spawned, since the machine is locked meanwhile.

use std::sync::Arc;

use handoff::night::{Night, Stage};
use jiff::Timestamp;
use machines::chat::{self, NIGHTS_OPENING, Origin, Private};
use machines::night::{Effect, Input};
use protocol::Event;
use record::{Morning, Record};

use super::judging::Judge;
use super::watch::NightWatch;
use crate::job_words::TaskReport;
use crate::request::home_of;
use crate::services::Occasion;
use crate::wording::{mend_the_check, when};

const WIND_UP: &str = "The time that the user set for this work is up. Start nothing new. Bring what you are doing to a \
    state that works, say what is done and what is left, and end your turn.";
const RETRY: &str =
    "your last turn was ended by an outage, and the user is away. Carry on with their request from where it stopped.";

impl NightWatch {
    pub(super) fn carry_out(&self, record: &Arc<Record>, effect: Effect, now: Timestamp) {
        let outbox = &self.0.services.outbox;
        let change = |change: &dyn Fn(&mut Night)| record.update_nights(|nights| nights.open().map(change));
        match effect {
            Effect::Record(stage) => drop(change(&|night| night.enter(stage, now))),
            Effect::ForgetUntil => drop(change(&|night| night.until = None)),
            Effect::Call(stage) => self.call_user(record, stage),
            Effect::StartTask => {
                if let Some(task) = self.0.task.lock().take() {
                    outbox.push(Event::SetGoal { task, note: None });
                }
            }
            Effect::Judge { round, has_task } => self.judge(record, round, has_task),
            Effect::NextTask(ended) => {
                let watch = self.clone();
                tokio::spawn(async move { watch.next_task(ended).await });
            }
            Effect::LeaveList => {
                let watch = self.clone();
                tokio::spawn(async move { watch.leave_list().await });
            }
            Effect::Mend(number) => {
                self.prompt(record, &mend_the_check(number, &record.mask(&self.0.checker.last_output())));
            }
            Effect::Retry => self.prompt(record, RETRY),
            Effect::WindUp => self.wind_up(),
            Effect::Halt => outbox.push(Event::Halt),
            Effect::Close => self.close(record, now),
        }
    }

    fn judge(&self, record: &Arc<Record>, round: u32, has_task: bool) {
        let watch = self.clone();
        let record = record.clone();
        let last_turn = self.0.last_turn.lock().clone();
        self.0.checker.set_idle(true);
        tokio::spawn(async move {
            let judge = Judge { services: &watch.0.services, record: &record, checker: &watch.0.checker };
            let judgement = judge.judge(round, has_task, last_turn).await;
            watch.send_for(&record, Input::Judged { round, judgement });
        });
    }

    fn call_user(&self, record: &Arc<Record>, stage: Stage) {
        let services = self.0.services.clone();
        let record = record.clone();
        let Some(night) = record.open_night() else { return };
        let calling = self.0.calling.clone().try_read_owned();
        tokio::spawn(async move {
            let project = home_of(&services.jobs, &services.scene().map(|scene| scene.project).unwrap_or_default());
            let tasks = TaskReport::of(&services.jobs, &project).await.words();
            let command = if tasks.sum.is_some() { "morning" } else { "report" };
            let summary = Morning::of_chat(&services.environment, &record).await.report().with_tasks(tasks).summary();
            let text = format!("{} {}", night.headline(when), summary.unwrap_or_default());
            services.notify_of_night(if stage == Stage::Ended { Occasion::Done } else { Occasion::Stall }, &text);
            if stage.is_over() {
                services.outbox.tell(format!("{text} See /nightshift {command}."));
            }
            services.outbox.push(Event::Notify { text });
            drop(calling);
            services.changed.notify_one();
        });
    }

    fn prompt(&self, record: &Record, text: &str) {
        let owner = self.0.owner.clone();
        let prompt = Private(format!("{NIGHTS_OPENING} {text}"));
        let input = chat::Input::Enqueue { session: record.session.clone(), prompt, origin: Origin::Resumed };
        tokio::spawn(async move { owner.send(input).await });
    }

    fn wind_up(&self) {
        let outbox = &self.0.services.outbox;
        outbox.tell("The time that you set is up. Nothing new starts, and what is running has ten minutes to finish.");
        outbox.push(Event::WindUp { note: WIND_UP.to_owned() });
        let watch = self.clone();
        tokio::spawn(async move { watch.0.owner.configure(&watch.0.services).await });
    }

    fn close(&self, record: &Arc<Record>, now: Timestamp) {
        record.update_nights(|nights| nights.open().map(|night| night.closed_at = Some(now)));
        self.make_offer(None);
        let services = self.0.services.clone();
        let record = record.clone();
        tokio::spawn(async move { record.close_stretches(&services.environment).await });
    }
}
