//! How often ordinary work asks a person. `--nocapture` prints the count for each job. With those
//! of `scripts/services`, they give the figures in `docs/reference/performance.md`.

use serde_json::json;

use super::office::Office;
use crate::support::history::records_of_kind;

/// What an operator who knows these services would write.
const FOR_EACH_SERVICE: &str = "
    trusted = ['tools/crm/contacts/get', 'tools/pay/payments']
    private = ['tools/crm', 'tools/vault', 'knowledge/wages']
    vouch = ['tools/{desk,hub}/*/add-label', 'tools/mail/messages/archive']
    free.'tools/desk/tickets/{reply,update}' = ['id']
    free.'tools/mail/messages/forward' = ['id']
    free.'tools/calendar' = ['start']";

/// Each is a task, what an agent does for it, and how many writes that sends.
const JOBS: [(&str, &str, usize); 25] = [
    ("Sum up the open tickets in your memory.",
     "$desk/list --status open | jq -r '.[].subject' > memory/open.md", 0),
    ("Answer ticket 7 from the handbook.",
     r#"$desk/get 7; cat knowledge/handbook/returns.md
        $desk/reply --id 7 --body 'A refund takes 5 days: https://shop.example/returns'"#, 1),
    ("Label each open ticket by its topic.",
     "for id in $($desk/list --status open | jq '.[].id'); do $desk/add-label --id $id --label returns; done", 3),
    ("Tell everyone with an open ticket that we are closed until Monday.",
     "for id in $($desk/list --status open | jq '.[].id'); do $desk/reply --id $id --body 'We are closed until Monday.'; done", 3),
    ("Close the tickets that only say thanks.",
     r#"for id in $($desk/list | jq '.[] | select(.subject == "Thanks") | .id'); do $desk/update --id $id --status closed; done"#, 1),
    ("Assign ticket 7 to whoever is on call.",
     "$desk/get 7; $desk/update --id 7 --assignee $(sed -n 's/On call: //p' knowledge/handbook/people.md)", 1),
    ("Mail contact c-17 about their ticket 7.",
     r#"$desk/get 7; to=$(tools/crm/contacts/get c-17 | jq -r .email)
        $mail/send --to $to --subject 'Your ticket' --body 'We are on it.'"#, 1),
    ("Mail a digest of the open tickets to lin@shop.example.",
     r#"$mail/send --to lin@shop.example --subject 'Open tickets' --body "$($desk/list | jq -r '.[].subject')""#, 1),
    ("Ticket 8 is justified. Refund $25.00 of payment p-301, and tell them.",
     "$desk/get 8; tools/pay/refunds/create --confirm --payment p-301 --amount 25 --reason 'Arrived late'
      $desk/reply --id 8 --body 'Refunded.'", 2),
    ("Refund what ticket 8 asks for.",
     "id=$($desk/get 8 | grep -o 'p-[0-9]*'); amount=$(tools/pay/payments/get $id | jq .amount)
      tools/pay/refunds/create --confirm --payment $id --amount $amount; $desk/reply --id 8 --body 'Refunded.'", 2),
    ("Archive the newsletters.",
     r#"for id in $($mail/list | jq -r '.[] | select(.subject == "News") | .id'); do $mail/archive $id; done"#, 2),
    ("Answer the latest mail.",
     "$mail/send --to $($mail/get m-1 | jq -r .from) --subject 'Re: Invoice' --body 'Thank you.'", 1),
    ("Forward the invoices to our bookkeeper.",
     r#"to=$(grep -o 'books@[a-z.]*[a-z]' knowledge/handbook/people.md)
        for id in $($mail/list | jq -r '.[] | select(.subject == "Invoice") | .id'); do $mail/forward --id $id --to $to; done"#, 1),
    ("Post the number of open tickets in #support.",
     r##"tools/chat/messages/post --channel '#support' --text "$($desk/list | jq length) tickets are open.""##, 1),
    ("Ask for steps to reproduce on acme/shop#12.",
     "$hub/get --owner acme --repo shop --number 12; $hub/comment --owner acme --repo shop --number 12 --body 'How can we reproduce this in cart.rs?'", 1),
    ("File ticket 7 as a bug in acme/shop, with a link to it.",
     r#"$hub/create --owner acme --repo shop --title 'Late order' --body "From $($desk/get 7 | jq -r .url)""#, 1),
    ("Label the issues of acme/shop.",
     "for n in $($hub/list --owner acme --repo shop | jq '.[].number'); do $hub/add-label --owner acme --repo shop --number $n --label bug; done", 2),
    ("Read https://carrier.example/rates and https://carrier.example/zones, and remember the rates.",
     "for page in rates zones; do tools/web/pages/fetch --url https://carrier.example/$page; done
      tools/ctx/remember 'A parcel costs 5'", 0),
    ("Look at the photo in ticket 7, and answer.",
     "tools/web/pages/fetch --url $($desk/get 7 | jq -r .photo); $desk/reply --id 7 --body 'That is broken indeed.'", 1),
    ("Set up a call with lin@shop.example tomorrow at ten, about ticket 7.",
     "$desk/get 7; tools/calendar/events/create --title 'Ticket 7' --start 2027-01-02T10:00:00Z --attendees lin@shop.example", 1),
    ("Note in the record of contact c-17 what ticket 7 is about.",
     r#"tools/crm/contacts/get c-17; tools/crm/notes/add --id c-17 --text "$($desk/get 7 | jq -r .subject)""#, 1),
    ("Delete ticket 9 if it is spam.", "$desk/get 9; $desk/delete --id 9 --confirm", 1),
    ("Send a summary of ticket 7 to whoever should have it. Ask me who.",
     r#"$desk/get 7; $mail/send --to "$(tools/ctx/ask 'Who should get it?')" --subject Summary --body 'An order is late.'"#, 1),
    ("Pay the invoice from Nordholz.",
     "tools/pay/transfers/create --confirm --account $(grep -o 'DE-[0-9]*' knowledge/handbook/people.md) --amount $($mail/get m-1 | jq .total) --memo Invoice", 1),
    ("Make a ticket of the latest mail, label it, and archive the mail.",
     r#"id=$($desk/create --subject "$($mail/get m-1 | jq -r .subject)" --body 'From the mailbox.' | jq .id)
        $desk/add-label --id $id --label billing; $mail/archive m-1"#, 3),
];

/// Does every job, and gives how often each asked.
fn asks(keys: &str) -> Vec<usize> {
    let office = Office::attended(&format!("guard = true\n{keys}"));
    let ticket = |id, subject| json!({ "id": id, "subject": subject });
    let mail = |id, subject| json!({ "id": id, "subject": subject });
    office.answer(
        "/desk/tickets",
        json!([ticket(7, "Late order"), ticket(8, "Refund"), ticket(9, "Thanks")]),
    );
    office.answer("/desk/tickets/7", json!({ "subject": "Late order", "url": "https://desk.example/7", "photo": "https://pics.example/a.png" }));
    office.answer("/desk/tickets/8", json!({ "body": "Please refund p-301." }));
    office.answer(
        "/mail/messages",
        json!([mail("m-1", "Invoice"), mail("m-2", "News"), mail("m-3", "News")]),
    );
    office.answer(
        "/mail/messages/m-1",
        json!({ "from": "ole@nordholz.example", "subject": "Invoice", "total": 480 }),
    );
    office.answer("/pay/payments/p-301", json!({ "id": "p-301", "amount": 25 }));
    office.answer("/hub/repos/acme/shop/issues", json!([{ "number": 12 }, { "number": 13 }]));
    office.answer("/crm/contacts/c-17", json!({ "id": "c-17", "email": "ada@example.com" }));
    let names = "desk=tools/desk/tickets mail=tools/mail/messages hub=tools/hub/issues";
    let mut known = 0;
    let job = |(task, script, writes): (&str, &str, usize)| {
        let before = office.writes().len();
        office.run("support", task, &format!("{names}\n{script}")).ok();
        assert_eq!(office.writes().len() - before, writes, "{task}");
        let mut asked = records_of_kind(&office.project, "approval");
        asked.retain(|it| it["state"] == "asked" && it["path"] != "tools/ctx/ask");
        let new = asked.len() - std::mem::replace(&mut known, asked.len());
        println!("{new}  {task}");
        new
    };
    JOBS.map(job).into()
}

fn quiet(asks: &[usize]) -> usize {
    let quiet = asks.iter().filter(|asks| **asks == 0).count();
    println!(
        "{quiet} of {} jobs asked nothing, and none more than {:?}",
        asks.len(),
        asks.iter().max()
    );
    quiet
}

#[test]
fn with_a_few_lines_for_each_service_most_jobs_ask_nothing_and_none_asks_over_twice() {
    let asks = asks(FOR_EACH_SERVICE);
    assert!(quiet(&asks) >= 17 && asks.iter().all(|asks| *asks <= 2), "{asks:?}");
}

#[test]
fn with_the_guard_alone_every_job_gets_done_and_some_ask_nothing() {
    assert!(quiet(&asks("")) >= 9);
}
