//! When Codex could have changed a file, and so when it could not.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

/// In nanoseconds. A file's date comes from a coarser clock than ours, so an absence is shortened by this at both ends.
const SLACK: i64 = 100_000_000;
/// A shorter pause is not worth recording.
const SHORTEST: i64 = 500_000_000;
const MAX_ABSENCES: usize = 10_000;

#[derive(Clone, Default)]
pub struct Presence(Arc<Mutex<Attendance>>);

#[derive(Default)]
struct Attendance {
    present: usize,
    absent_since: Option<i64>,
    absences: Vec<Range<i64>>,
}

/// Held while an action of Codex's is under way.
pub struct Present(Presence);

impl Presence {
    pub fn arrive(&self) -> Present {
        let mut attendance = self.0.lock();
        attendance.present += 1;
        let absence = attendance.absent_since.take().and_then(until_now);
        attendance.absences.extend(absence);
        // Joining two errs on the side of asking the user.
        if attendance.absences.len() > MAX_ABSENCES {
            attendance.absences[1].start = attendance.absences[0].start;
            attendance.absences.remove(0);
        }
        Present(self.clone())
    }

    pub fn absences(&self) -> Vec<Range<i64>> {
        let attendance = self.0.lock();
        let open = attendance.absent_since.and_then(until_now).map(|absence| absence.start..i64::MAX);
        attendance.absences.iter().cloned().chain(open).collect()
    }

    /// For when no turn is open, so that nothing earlier can matter.
    pub fn forget(&self) {
        let mut attendance = self.0.lock();
        (attendance.absent_since, attendance.absences) = (None, Vec::new());
    }
}

impl Drop for Present {
    fn drop(&mut self) {
        let mut attendance = self.0.0.lock();
        attendance.present -= 1;
        attendance.absent_since = (attendance.present == 0).then(checkpoint::now);
    }
}

fn until_now(since: i64) -> Option<Range<i64>> {
    let now = checkpoint::now();
    (now - since >= SHORTEST).then_some(since + SLACK..now - SLACK)
}
