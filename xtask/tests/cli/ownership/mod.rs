//! Nothing of the user's is lost: by any command, in any order, at once, or killed.

mod pip;
