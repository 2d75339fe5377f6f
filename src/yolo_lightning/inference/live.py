"""A camera's newest frame, and the window that shows it."""

import os
import threading
import time
from collections.abc import Generator, Iterable
from fractions import Fraction

import cv2
import numpy as np

from yolo_lightning.errors import UserError
from yolo_lightning.inference.video import Frame
from yolo_lightning.system.names import printable


class Camera:
    live, length = True, None

    def __init__(self, index: int) -> None:
        self.name, self.capture = f"camera {index}", cv2.VideoCapture(index)
        if not self.capture.isOpened():
            raise UserError(f"source: camera {index} is not there, is in use, or is not permitted.")
        rate = self.capture.get(cv2.CAP_PROP_FPS)
        self.rate = Fraction(rate if rate > 0 else 30).limit_denominator(1001)

    def __iter__(self) -> Generator[Frame, None, None]:
        began = time.monotonic()
        try:
            while (read := self.capture.read())[0]:
                yield Frame(cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB), time.monotonic() - began)
        finally:
            self.capture.release()
        raise UserError(f"source: {self.name} stopped sending frames.")


def newest_frames(frames: Iterable[Frame]) -> Generator[Frame, None, None]:
    """Take frames at their own pace in a thread, and skip those that the caller is too slow for."""
    arrived, done = threading.Condition(), threading.Event()
    waiting: list[Frame] = []
    ending: list[Exception | None] = []

    def take() -> None:
        began, failure = time.monotonic(), None
        try:
            for frame in frames:
                if done.wait(frame.time - (time.monotonic() - began)):  # a camera is never early
                    break
                with arrived:
                    waiting[:] = [frame]
                    arrived.notify()
        except Exception as error:
            failure = error
        with arrived:
            ending.append(failure)
            arrived.notify()

    thread = threading.Thread(target=take, daemon=True)
    thread.start()
    try:
        while True:
            with arrived:
                arrived.wait_for(lambda: waiting or ending)
                if not waiting:
                    break
                frame = waiting.pop()
            yield frame
    finally:
        done.set()
        thread.join(2)
    if ending[0]:
        raise ending[0]


class Window:
    """Through pygame, because the OpenCV build that albumentations needs has no windows."""

    def __init__(self, title: str) -> None:
        os.environ["PYGAME_HIDE_SUPPORT_PROMPT"] = "1"
        os.environ["SDL_NO_SIGNAL_HANDLERS"] = "1"
        import pygame

        self.pygame, self.title = pygame, printable(title)
        try:
            pygame.display.init()
        except pygame.error as error:
            raise UserError(f"Cannot open a window: {error}. show=false does without.") from error
        self.visible = pygame.display.get_driver() != "offscreen"

    def show(self, image: np.ndarray, status: str) -> bool:
        """False once the user has closed the window, or pressed Q or Esc."""
        pygame, size = self.pygame, (image.shape[1], image.shape[0])
        screen = pygame.display.get_surface() or pygame.display.set_mode(size, pygame.RESIZABLE)
        picture = pygame.image.frombuffer(image.data, size, "RGB")
        place = picture.get_rect().fit(screen.get_rect())
        screen.fill("black")
        screen.blit(pygame.transform.smoothscale(picture, place.size), place)
        pygame.display.set_caption(f"{self.title} - {status}")
        pygame.display.flip()
        return not any(
            event.type == pygame.QUIT
            or (event.type == pygame.KEYDOWN and event.key in (pygame.K_q, pygame.K_ESCAPE))
            for event in pygame.event.get()
        )

    def close(self) -> None:
        self.pygame.display.quit()
