/* stress_messages.h - the point-to-point steps of stress.c.
 *
 * Every rank knows all of a round's messages, and logs its receives in the order in which it posts
 * them. That order and the statuses say which message each receive must have got: the first from
 * its source that it matches, that was not cancelled, and that no earlier receive took. */
#pragma once

#include "stress.h"

enum { MOST_CANCELS = 8, BUFFERED_IN_ROUND = MIB };

struct message {
    int from, to, tag, length, salt;
    bool is_gone;         /* it was cancelled, or a receive has accounted for it */
    struct buffer buffer; /* at the sender, until the send is known to be complete */
};

struct receive {
    int source, tag; /* either may be a wildcard */
    struct buffer buffer;
    bool is_cancelled, is_probed;
    MPI_Status status, probed;
};

static _Thread_local struct traffic {
    int message_count, receive_count, buffered_bytes;
    struct message messages[MOST_IN_ROUND];
    struct receive receives[MOST_IN_ROUND];
} * traffic;

static bool cancels_sends; /* other MPIs never end the wait for a cancelled long send */

static inline struct message *plan_message(int from, int to, int tag, int length)
{
    struct message *message = &traffic->messages[traffic->message_count++];
    *message = (struct message){ from, to, tag, length, .salt = planned_salt() };
    return message;
}

static inline bool matches(const struct message *message, int source, int tag)
{
    return message->to == self.rank && (source == MPI_ANY_SOURCE || source == message->from) &&
           (tag == MPI_ANY_TAG || tag == message->tag);
}

static inline int length_in(const MPI_Status *status)
{
    int length;
    MPI_Get_count(status, MPI_BYTE, &length);
    return length;
}

/* Returns whether the cancellation succeeded. */
static inline bool cancel(MPI_Request *request, MPI_Status *status)
{
    int is_cancelled;
    MPI_Cancel(request);
    maybe_leave();
    MPI_Wait(request, status);
    MPI_Test_cancelled(status, &is_cancelled);
    if (*request != MPI_REQUEST_NULL)
        MPI_Request_free(request);
    return is_cancelled;
}

/* Sending */

static inline void on_sent(void *message, const MPI_Status *status)
{
    buffer_free(&((struct message *)message)->buffer);
}

static inline struct buffer *fill_message(struct message *message)
{
    message->buffer = any_buffer(message->length);
    buffer_fill(&message->buffer, content(message->salt), message->length);
    return &message->buffer;
}

enum send_mode { STANDARD, SYNCHRONOUS, BUFFERED };

static inline MPI_Request start_send(struct message *message, enum send_mode mode)
{
    static __typeof__(MPI_Isend) *const calls[][3] = {
        { MPI_Isend, MPI_Issend, MPI_Ibsend },
        { MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init },
    };
    struct buffer *buffer = fill_message(message);
    bool is_persistent = !chosen(5);
    MPI_Request request;
    calls[is_persistent][mode](buffer->bytes, buffer->count, buffer->type, message->to,
                               message->tag, self.p2p, &request);
    if (is_persistent)
        MPI_Start(&request);
    buffer_free_type(buffer);
    return request;
}

static inline void send_somehow(struct message *message, bool may_block)
{
    static __typeof__(MPI_Send) *const blocking[] = { MPI_Send, MPI_Ssend, MPI_Bsend };
    enum send_mode mode = chosen(3) ? STANDARD : SYNCHRONOUS + chosen(2);
    int room = message->length + MPI_BSEND_OVERHEAD;
    if (mode == BUFFERED && (traffic->buffered_bytes += room) > BUFFERED_IN_ROUND) {
        traffic->buffered_bytes -= room;
        mode = STANDARD;
    }
    if ((may_block || mode == BUFFERED) && chosen(2)) {
        struct buffer *buffer = fill_message(message);
        blocking[mode](buffer->bytes, buffer->count, buffer->type, message->to, message->tag,
                       self.p2p);
        buffer_free(buffer);
        return;
    }
    MPI_Request request = start_send(message, mode);
    if (chosen(5))
        leave_pending(request, (struct completion){ on_sent, message });
    else
        MPI_Request_free(&request); /* the buffer stays until the round ends */
}

/* Receiving */

/* Keeps a copy, so that bytes which come after the receive has completed do not count. */
static inline void on_received(void *operation, const MPI_Status *status)
{
    struct receive *receive = operation;
    struct buffer original = receive->buffer;
    receive->status = *status;
    receive->buffer.bytes = memcpy(allocate(original.extent, 1), original.bytes, original.extent);
    receive->buffer.type = MPI_BYTE;
    buffer_free(&original);
}

/* The receive has room for each message of the step that it matches, from `first` on. */
static inline struct receive *log_receive(const struct message *first, int source, int tag)
{
    int room = 0;
    for (; first < traffic->messages + traffic->message_count; first++)
        if (matches(first, source, tag) && first->length > room)
            room = first->length;
    struct receive *receive = &traffic->receives[traffic->receive_count++];
    *receive = (struct receive){ source, tag, .buffer = any_buffer(room) };
    return receive;
}

static inline MPI_Request start_receive(struct receive *receive, int source, int tag)
{
    struct buffer *buffer = &receive->buffer;
    bool is_persistent = !chosen(5);
    MPI_Request request;
    (is_persistent ? MPI_Recv_init : MPI_Irecv)(buffer->bytes, buffer->count, buffer->type, source,
                                                tag, self.p2p, &request);
    if (is_persistent)
        MPI_Start(&request);
    buffer_free_type(buffer);
    return request;
}

/* Returns MPI_MESSAGE_NULL if the probe was not a matched one. */
static inline MPI_Message probe_somehow(struct receive *receive)
{
    MPI_Message message = MPI_MESSAGE_NULL;
    int source = receive->source, tag = receive->tag, call = chosen(4);
    if (call == 0)
        MPI_Probe(source, tag, self.p2p, &receive->probed);
    if (call == 1)
        MPI_Mprobe(source, tag, self.p2p, &message, &receive->probed);
    for (int is_found = call < 2; !is_found; sched_yield()) {
        if (call == 2)
            MPI_Iprobe(source, tag, self.p2p, &is_found, &receive->probed);
        else
            MPI_Improbe(source, tag, self.p2p, &is_found, &message, &receive->probed);
    }
    receive->is_probed = true;
    return message;
}

static inline void receive_somehow(struct receive *receive, bool may_block)
{
    struct buffer *buffer = &receive->buffer;
    int source = receive->source, tag = receive->tag;
    MPI_Message message = MPI_MESSAGE_NULL;
    if (may_block && !chosen(3)) {
        message = probe_somehow(receive);
        source = receive->probed.MPI_SOURCE;
        tag = receive->probed.MPI_TAG;
    }
    if (may_block && chosen(2)) {
        MPI_Status status;
        if (message == MPI_MESSAGE_NULL)
            MPI_Recv(buffer->bytes, buffer->count, buffer->type, source, tag, self.p2p, &status);
        else
            MPI_Mrecv(buffer->bytes, buffer->count, buffer->type, &message, &status);
        on_received(receive, &status);
        return;
    }
    MPI_Request request;
    if (message == MPI_MESSAGE_NULL)
        request = start_receive(receive, source, tag);
    else
        MPI_Imrecv(buffer->bytes, buffer->count, buffer->type, &message, &request);
    leave_pending(request, (struct completion){ on_received, receive });
}

static inline bool cancel_receive(struct receive *receive, MPI_Request *request)
{
    MPI_Status status;
    receive->is_cancelled = cancel(request, &status);
    on_received(receive, &status);
    return receive->is_cancelled;
}

/* Steps */

/* Several ranks send to one, which may be among them. A receive with both wildcards could take a
 * message of a later step, so only a round's last step has those. */
static inline void send_to_one(void)
{
    bool is_burst = !planned(6), is_shuffled = !planned(3), is_last = self.step == STEPS - 1;
    bool any_tag = self.p2p != WORLD && (is_last || !planned(3));
    bool any_source = any_tag ? is_last : !planned(3);
    int to = planned(size), tags = 1 + planned(TAGS);
    int count = 1 + planned(is_burst ? MOST_IN_STEP : 8), order[MOST_IN_STEP];
    /* Both ends may block only if the receives are sure to come in the order of the sends. */
    bool is_in_order = !is_shuffled && (!any_source || any_tag || tags == 1);
    int blockers = planned(is_in_order ? 6 : 3);
    bool senders_block = blockers == 1 || blockers > 2, receiver_blocks = blockers >= 2;

    struct message *messages = traffic->messages + traffic->message_count;
    for (int i = 0; i < count; i++) {
        int from = planned(size), tag = first_tag() + planned(tags);
        plan_message(from, to, tag, is_burst ? planned(planned(8) ? 100 : 9000) : planned_length());
        int place = is_shuffled ? planned(i + 1) : i;
        order[i] = i;
        order[i] = order[place];
        order[place] = i;
    }
    for (int i = 0; i < count; i++) {
        if (messages[i].from == self.rank)
            send_somehow(&messages[i], senders_block && to != self.rank);
        if (!chosen(count))
            maybe_leave();
    }
    for (int i = 0; i < count && to == self.rank; i++) {
        const struct message *message = &messages[order[i]];
        receive_somehow(log_receive(messages, any_source ? MPI_ANY_SOURCE : message->from,
                                    any_tag ? MPI_ANY_TAG : message->tag),
                        receiver_blocks);
        if (!chosen(count))
            complete_some(false);
    }
}

/* Starts all the sends, tries to cancel some, and notes which of those were cancelled. */
static inline void send_and_cancel(struct message *messages, int count, char *cancelled)
{
    MPI_Request requests[MOST_CANCELS];
    for (int i = 0; i < count; i++)
        requests[i] = start_send(&messages[i], chosen(2) ? STANDARD : SYNCHRONOUS);
    maybe_leave();
    for (int i = count - 1; i >= 0; i--) {
        if (cancels_sends && chosen(2)) {
            cancelled[i] = (char)cancel(&requests[i], &(MPI_Status){ 0 });
            buffer_free(&messages[i].buffer);
        } else {
            leave_pending(requests[i], (struct completion){ on_sent, &messages[i] });
        }
    }
}

/* Sends with one tag race with receives, and either may be cancelled. The sender then says which
 * messages remain, and the receiver adds or cancels receives until it has as many. */
static inline void cancel_some(void)
{
    int from = planned(size), to = planned(size), tag = first_tag();
    int count = 1 + planned(MOST_CANCELS), matched = 0, posted = 0;
    struct message *messages = traffic->messages + traffic->message_count;
    for (int i = 0; i < count; i++)
        plan_message(from, to, tag, planned_length());

    struct receive *receives[MOST_CANCELS];
    MPI_Request requests[MOST_CANCELS], telling = MPI_REQUEST_NULL;
    for (int left = to == self.rank ? chosen(count + 1) : 0; left > 0; left--) {
        int source = chosen(2) ? from : MPI_ANY_SOURCE;
        receives[posted] = log_receive(messages, source, tag);
        requests[posted] = start_receive(receives[posted], source, tag);
        maybe_leave();
        if (chosen(2))
            posted++;
        else
            matched += !cancel_receive(receives[posted], &requests[posted]);
    }
    char told[MOST_CANCELS] = { 0 }, heard[MOST_CANCELS];
    if (from == self.rank) {
        send_and_cancel(messages, count, told);
        MPI_Isend(told, count, MPI_CHAR, to, tag + 1, self.p2p, &telling);
    }
    if (to == self.rank) {
        MPI_Recv(heard, count, MPI_CHAR, from, tag + 1, self.p2p, MPI_STATUS_IGNORE);
        int unmatched = count - matched;
        for (int i = 0; i < count; i++)
            unmatched -= messages[i].is_gone = heard[i];
        CHECK(unmatched >= 0);
        for (int i = 0; i < posted; i++) {
            if (i < unmatched)
                leave_pending(requests[i], (struct completion){ on_received, receives[i] });
            else
                CHECK(cancel_receive(receives[i], &requests[i]));
        }
        for (int i = posted; i < unmatched; i++)
            receive_somehow(log_receive(messages, from, tag), true);
    }
    MPI_Wait(&telling, MPI_STATUS_IGNORE);
}

/* All ranks send and receive at once, a few times, with new data in the same buffers. */
static inline void exchange(void)
{
    int shift = planned(size), length = planned_length(), tag = first_tag();
    int to = (self.rank + shift) % size, from = (self.rank + size - shift) % size;
    struct buffer out = any_buffer(length), in = any_buffer(length);
    MPI_Request requests[2];
    MPI_Send_init(out.bytes, out.count, out.type, to, tag, self.p2p, &requests[0]);
    MPI_Recv_init(in.bytes, in.count, in.type, from, tag, self.p2p, &requests[1]);
    for (int turns = 1 + planned(3); turns > 0; turns--) {
        int salt = planned_salt();
        buffer_fill(&out, content(salt + self.rank), length);
        if (chosen(4)) {
            MPI_Startall(2, requests);
            maybe_leave();
            MPI_Waitall(2, requests, (MPI_Status[2]){ 0 });
        } else {
            MPI_Sendrecv(out.bytes, out.count, out.type, to, tag, in.bytes, in.count, in.type, from,
                         tag, self.p2p, MPI_STATUS_IGNORE);
        }
        CHECK(buffer_holds(&in, content(salt + from), length));
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    buffer_free(&out);
    buffer_free(&in);
}

/* The end of a round */

static inline void check_receive(const struct receive *receive)
{
    const MPI_Status *status = &receive->status, *probed = &receive->probed;
    struct message *message = traffic->messages, *end = message + traffic->message_count;
    while (message < end &&
           (message->is_gone || !matches(message, status->MPI_SOURCE, receive->tag)))
        message++;
    CHECK(message < end && matches(message, receive->source, receive->tag));
    CHECK(status->MPI_SOURCE == message->from && status->MPI_TAG == message->tag);
    CHECK(length_in(status) == message->length);
    CHECK(buffer_holds(&receive->buffer, content(message->salt), message->length));
    CHECK(!receive->is_probed ||
          (probed->MPI_SOURCE == message->from && probed->MPI_TAG == message->tag &&
           length_in(probed) == message->length));
    message->is_gone = true;
}

/* Call this once every rank has completed its receives, and before any sends again. */
static inline void check_messages(void)
{
    for (int i = 0; i < traffic->receive_count; i++) {
        struct receive *receive = &traffic->receives[i];
        if (receive->is_cancelled)
            CHECK(buffer_holds(&receive->buffer, NULL, 0));
        else
            check_receive(receive);
        buffer_free(&receive->buffer);
    }
    for (int i = 0; i < traffic->message_count; i++) {
        struct message *message = &traffic->messages[i];
        int tag = self.p2p == WORLD ? message->tag : MPI_ANY_TAG, is_left_over = 0;
        CHECK(message->is_gone || message->to != self.rank);
        if (message->to == self.rank)
            MPI_Iprobe(MPI_ANY_SOURCE, tag, self.p2p, &is_left_over, MPI_STATUS_IGNORE);
        CHECK(!is_left_over);
        if (message->buffer.bytes)
            buffer_free(&message->buffer);
    }
    traffic->message_count = traffic->receive_count = traffic->buffered_bytes = 0;
}
