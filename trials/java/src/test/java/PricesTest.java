import static org.junit.jupiter.api.Assertions.assertEquals;

import org.junit.jupiter.api.Test;

class PricesTest {
    @Test
    void addsUp() {
        assertEquals(42, Prices.total(6, 7));
    }

    @Test
    void isFreeForNothing() {
        assertEquals(0, Prices.total(0, 0));
    }
}
