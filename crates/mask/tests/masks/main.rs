//! Tests of the compiler and the masks through the public interface, with the door check as an oracle.

mod agreement;
mod budget;
mod generate;
mod grounded;
mod keywords;
mod limits;
mod matcher;
mod reference;
mod support;
mod syntax;
mod syntax_reference;
