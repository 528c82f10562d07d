/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The one header a test includes. A test reads like this, and the harness supplies main():
 *
 *	TEST(a_send_arrives, ALSO_ETHERNET)
 *	{
 *		struct endpoint *ep = connected_pair();	// from here on, two processes run
 *
 *		if (is_peer())
 *			post_recv(ep, .id = 1, .length = 8);
 *		else
 *			post_send(ep, IBV_WR_SEND, .id = 1, .length = 8);
 *		expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
 *	}
 *
 * "PROGRAM 'a_send*'" runs the matching cases only. TEST_SEED=N changes the random numbers.
 */
#ifndef TESTS_SUPPORT_HARNESS_H
#define TESTS_SUPPORT_HARNESS_H

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "await.h"
#include "data.h"
#include "endpoint.h"
#include "owned.h"
#include "peer.h"
#include "process.h"
#include "runner.h"
#include "work.h"

#endif
