# By seed: the step at which Kueue and trimtab part, and why. docs/queue.md describes each cause, and
# tests/queue/differential/defects has a minimal input for each defect.
5: {15: admitted-then-preempted}
17: {14: resumed-queue}
28: {13: endless-preemption, endless: endless-preemption}
45: {9: head-start}
48: {14: victims-stop-in-any-order}
51: {8: lost-turn}
55: {17: resumed-queue}
94: {13: resumed-queue}
95: {8: rejected-head}
96: {16: resumed-queue}
97: {17: resumed-queue}
117: {11: admitted-then-preempted}
139: {11: resumed-queue}
152: {15: victims-stop-in-any-order}
154: {9: resumed-queue}
161: {15: resumed-queue}
163: {14: resumed-queue}
165: {10: lost-turn}
173: {9: resumed-queue}
187: {10: resumed-queue}
211: {14: admitted-then-preempted}
217: {8: head-start}
233: {8: stopped-local-queue}
235: {14: resumed-queue}
236: {endless: endless-preemption}
