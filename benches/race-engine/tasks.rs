//! What both engines are asked. The invoices and the e-mails are made up.

use serde_json::Value;

pub const HEADER_SCHEMA: &str = include_str!("../../examples/schemas/invoice.json");
pub const INVOICE_SCHEMA: &str = include_str!("invoice.json");
const MAILS: &str = include_str!("mails.txt");

/// An invoice that no other index gives, and the request to extract its header.
pub fn header(index: usize) -> String {
    let vendor = ["Harbour Paper Ltd", "Northern Tools", "Blue River Catering", "Atlas Freight"][index % 4];
    let customer = ["Elm Street Bakery", "City Library", "Orchard School"][index % 3];
    let (currency, subtotal, day) = (["USD", "EUR", "GBP"][index % 3], 120 + index * 355 % 900, 1 + index * 5 % 28);
    let schema = serde_json::from_str::<Value>(HEADER_SCHEMA).unwrap_or_default();
    format!(
        "Invoice INV-{} from {vendor} to {customer}, issued on 2025-03-{day:02} and due on 2025-04-{day:02}. Subtotal \
         {subtotal} {currency}, tax {}, total {}. It has not been paid.\n\nExtract the invoice's header as one JSON \
         document that fits this JSON Schema:\n{schema}",
        1041 + index,
        subtotal / 5,
        subtotal + subtotal / 5,
    )
}

/// One of six e-mails, and the request to extract its invoice with every line item.
pub fn extraction(index: usize) -> String {
    let mail = MAILS.split("=====").cycle().nth(index).unwrap_or_default().trim();
    format!(
        "{mail}\n\nExtract the invoice in this e-mail as JSON, with vendor, invoice_number, customer, due_date, items and total. \
         Each item has description, quantity, unit_price and amount."
    )
}

/// A request whose answer has nothing to copy.
pub fn prose(index: usize) -> String {
    let topics =
        ["a lighthouse", "the first snow", "a night train", "an old map", "a village market", "a long drought"];
    format!("Write a short story about {}.", topics[index % topics.len()])
}
