//! Keeps a test that takes the whole machine from running beside others, whose limits reset by the clock.

use parking_lot::{Condvar, Mutex};

static USERS: Mutex<Users> = Mutex::new(Users { count: 0, is_alone: false });
static LEFT: Condvar = Condvar::new();

struct Users {
    count: usize,
    is_alone: bool,
}

/// A world's share of the machine, until this is dropped.
pub(crate) struct Share;

impl Share {
    pub(crate) fn take(is_alone: bool) -> Self {
        let mut users = USERS.lock();
        LEFT.wait_while(&mut users, |users| users.count > 0 && (is_alone || users.is_alone));
        *users = Users { count: users.count + 1, is_alone };
        Self
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        USERS.lock().count -= 1;
        LEFT.notify_all();
    }
}
