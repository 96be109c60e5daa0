//! Where the user's memberships and local rooms are kept.

use config::Environment;

pub(super) fn stored_rooms(environment: &Environment) -> room::Rooms {
    room::Rooms(environment.state.join("rooms"))
}
